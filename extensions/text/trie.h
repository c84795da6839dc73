/* A fixed map from byte strings to numbers, which can be walked a byte at a time to find the keys that start a text. */
#ifndef TARRY_TEXT_TRIE_H
#define TARRY_TEXT_TRIE_H

#include "support.h"

enum { TRIE_ROOT = 0, NONE = -1 };

/* Nodes are numbered level by level, so the children of node n are those from children[n] up to children[n + 1]. */
typedef struct trie {
    int32_t *children;
    char *labels;    /* the byte that leads to each node */
    int32_t *values; /* NONE where no key ends */
} trie;

typedef struct trie_entry {
    span key;
    int32_t value;
} trie_entry;

/* Sorts the entries. Of equal keys, the largest value is kept. The keys must total less than 2 GiB. */
bool trie_build(job *j, pool *memory, trie_entry *entries, size_t count, trie *out);

/* These give NONE where there is no such node or key, and the last two also take it. */
static inline int32_t trie_child(const trie *t, int32_t node, char byte) {
    int32_t first = t->children[node];
    const char *found = memchr(t->labels + first, byte, (size_t)(t->children[node + 1] - first));
    return found ? (int32_t)(found - t->labels) : NONE;
}
int32_t trie_descend(const trie *t, int32_t node, span bytes);
static inline int32_t trie_value(const trie *t, int32_t node) { return node == NONE ? NONE : t->values[node]; }

static inline int32_t trie_find(const trie *t, span key) { return trie_value(t, trie_descend(t, TRIE_ROOT, key)); }

#endif
