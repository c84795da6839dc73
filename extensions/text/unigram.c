/* The likeliest way to cut a word into tokens, by Viterbi's algorithm. Ties go to the longer last token. */
#include "model.h"

/* The best way found to cover the word up to some byte. */
typedef struct ending {
    double score;
    int32_t id;      /* of its last token */
    uint32_t length; /* of that token; 0 until there is a way */
} ending;

static void relax(ending *lattice, size_t start, size_t length, int32_t id, double score) {
    ending *e = &lattice[start + length];
    score += lattice[start].score;
    if (e->length == 0 || score > e->score) *e = (ending){score, id, (uint32_t)length};
}

static void fill_lattice(segmenter *s, span word) {
    const model *m = s->model;
    memset(s->lattice.at, 0, (word.length + 1) * sizeof *s->lattice.at);
    for (size_t start = 0; start < word.length; start += utf8_size(word.at[start])) {
        size_t character = utf8_size(word.at[start]);
        bool is_token = false;
        int32_t node = TRIE_ROOT;
        for (size_t length = 1; start + length <= word.length && node != NONE; length++) {
            node = trie_child(&m->ids, node, word.at[start + length - 1]);
            int32_t id = usable(s, trie_value(&m->ids, node));
            if (id == NONE) continue;
            relax(s->lattice.at, start, length, id, m->scores[id]);
            is_token |= length == character;
        }
        if (!is_token) relax(s->lattice.at, start, character, m->unknown, m->unknown_score);
    }
}

static void reverse(int32_t *ids, size_t start, size_t stop) {
    for (; start + 1 < stop; start++, stop--) {
        int32_t first = ids[start];
        ids[start] = ids[stop - 1];
        ids[stop - 1] = first;
    }
}

/* A run of unknown characters is one token, or else its bytes. They are emitted backwards, as the path is. */
static bool emit_unknown_run(segmenter *s, span run) {
    int32_t id = usable(s, trie_find(&s->model->ids, run));
    if (id != NONE) return PUSH(s->job, s->out, id);
    if (!can_fall_back(s, run)) return emit_unknown(s, run);
    size_t start = s->out->count;
    if (!emit_bytes(s, run)) return false;
    reverse(s->out->at, start, s->out->count);
    return true;
}

bool segment_by_scores(segmenter *s, span word) {
    if (!RESERVE(s->job, &s->lattice, word.length + 1)) return false;
    fill_lattice(s, word);
    const ending *lattice = s->lattice.at;
    size_t first = s->out->count;
    for (size_t stop = word.length, start = stop; stop > 0; stop = start) {
        while (start > 0 && lattice[start].id == s->model->unknown) start -= lattice[start].length;
        if (start < stop) {
            if (!emit_unknown_run(s, span_slice(word, start, stop))) return false;
        } else {
            if (!PUSH(s->job, s->out, lattice[stop].id)) return false;
            start -= lattice[stop].length;
        }
    }
    reverse(s->out->at, first, s->out->count);
    return true;
}
