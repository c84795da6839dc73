/* Finds the lines of a file that are nearest in meaning to each query, by the cosine of their embeddings. */
#include "sentences.h"

#include <stdio.h>

enum { BATCH = 32 };

/* (count, width). The encoder's axes are dynamic, so batches of all shapes share one trace. */
static ty_tensor *embed_all(ty_function *encoder, const ty_tokenizer *tokenizer, const char *const *texts,
                            size_t count) {
    ty_tensor *all = NULL;
    for (size_t first = 0; first < count; first += BATCH) {
        ty_scope scope = ty_scope_open();
        ty_tensor *batch[FIELDS];
        tokenize(tokenizer, texts + first, count - first < BATCH ? count - first : BATCH, batch);
        ty_tensor *rows = embed(encoder, batch);
        check(ty_check(rows));
        if (!all) all = ty_retain(ty_zeros(TY_DIMS((int64_t)count, ty_extent(rows, 1)), TY_F32));
        check(ty_copy_(ty_narrow(all, 0, (int64_t)first, ty_extent(rows, 0)), rows));
        check(ty_eval(&all, 1));
        ty_scope_close(scope);
    }
    return all;
}

int main(int argc, char **argv) {
    if (argc < 5) fail("usage: search MODEL.onnx TOKENIZER.json LINES.txt QUERY...");
    ty_function *encoder = need(ty_onnx_load(argv[1], NULL));
    ty_tokenizer *tokenizer = need(ty_tokenizer_load(argv[2]));
    lines documents = {0};
    lines_read(&documents, argv[3]);

    ty_tensor *index = embed_all(encoder, tokenizer, documents.at, documents.count);
    for (int i = 4; i < argc; i++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *batch[FIELDS];
        tokenize(tokenizer, (const char *[]){argv[i]}, 1, batch);
        puts(argv[i]);
        print_best(ty_matmul(index, ty_select(embed(encoder, batch), 0, 0)), &documents);
        ty_scope_close(scope);
    }

    ty_release(index);
    lines_free(&documents);
    ty_tokenizer_free(tokenizer);
    ty_function_free(encoder);
    return 0;
}
