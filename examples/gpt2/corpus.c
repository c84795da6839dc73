/* Batches are copied out of the tokens on the host, so the corpus itself never has to fit on a backend. */
#include "corpus.h"

#include "support.h"

#include <stdlib.h>
#include <string.h>

corpus corpus_load(const char *file, tokenizer *t, int64_t length, double validation_share) {
    size_t bytes;
    char *text = read_text(file, &bytes);
    corpus c = {.all = tokenizer_encode(t, text, bytes)};
    free(text);
    for (size_t i = 0; i < c.all.count; i++) c.fingerprint = split_mix(c.fingerprint, (uint64_t)c.all.at[i]);

    int64_t count = (int64_t)c.all.count;
    int64_t held_back = (int64_t)((double)count * validation_share);
    if (held_back < 2) held_back = 0;
    c.training = (corpus_part){c.all.at, count - held_back, length};
    c.validation = (corpus_part){c.all.at + c.training.count, held_back, held_back > length ? length : held_back - 1};
    if (count == 0) fail("%s is empty", file);
    if (c.training.count <= length)
        fail("%s is too short: it has %lld tokens to train on, but --length %lld needs %lld", file,
             (long long)c.training.count, (long long)length, (long long)length + 1);
    return c;
}

void corpus_free(corpus *c) { free(c->all.at); }

/* Takes over `starts`. */
static ty_tensor *sequences_at(const corpus_part *part, int64_t *starts, int64_t count) {
    size_t row_bytes = (size_t)(part->length + 1) * sizeof *part->tokens;
    char *rows = allocate((size_t)count, row_bytes);
    for (int64_t i = 0; i < count; i++) memcpy(rows + (size_t)i * row_bytes, part->tokens + starts[i], row_bytes);
    ty_tensor *batch = ty_from_data(rows, (size_t)count * row_bytes, TY_DIMS(count, part->length + 1), TY_I32);
    free(rows);
    free(starts);
    return batch;
}

ty_tensor *corpus_training_batch(const corpus *c, uint64_t seed, int64_t first, int64_t count) {
    uint64_t places = (uint64_t)(c->training.count - c->training.length);
    int64_t *starts = allocate((size_t)count, sizeof *starts);
    for (int64_t i = 0; i < count; i++) starts[i] = (int64_t)(split_mix(seed, (uint64_t)(first + i)) % places);
    return sequences_at(&c->training, starts, count);
}

ty_tensor *corpus_validation_batch(const corpus *c, int64_t total, int64_t first, int64_t count) {
    double spacing = (double)(c->validation.count - c->validation.length) / (double)total;
    int64_t *starts = allocate((size_t)count, sizeof *starts);
    for (int64_t i = 0; i < count; i++) starts[i] = (int64_t)((double)(first + i) * spacing);
    return sequences_at(&c->validation, starts, count);
}
