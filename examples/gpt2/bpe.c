/* A word is a linked list of tokens, and a heap holds the merges that its neighbours allow: the earliest rule first,
 * and of equals the leftmost. A merge that an earlier one has spoiled is dropped when it comes up. */
#include "bpe.h"

#include "support.h"

#include <stdlib.h>

#define NONE SIZE_MAX
#define MERGED_AWAY (-1)

typedef struct rule {
    int32_t left, right, merged;
    size_t rank; /* from 1; 0 in a free slot */
} rule;

typedef struct neighbours {
    size_t previous, next;
} neighbours;

typedef struct candidate {
    const rule *rule;
    size_t at; /* the position of its left token */
} candidate;

struct bpe {
    rule *slots; /* a hash table that is at most half full */
    size_t slot_mask, rule_count;
    /* For the word in hand, with room for `capacity` tokens. */
    neighbours *links;
    candidate *heap;
    size_t heap_size, capacity;
};

bpe *bpe_new(size_t rules) {
    bpe *b = allocate(1, sizeof *b);
    while (b->slot_mask < 2 * rules) b->slot_mask = 2 * b->slot_mask + 1;
    b->slots = allocate(b->slot_mask + 1, sizeof *b->slots);
    return b;
}

void bpe_free(bpe *b) {
    free(b->slots);
    free(b->links);
    free(b->heap);
    free(b);
}

/* The slot that has the pair's rule, or would. */
static rule *find_slot(const bpe *b, int32_t left, int32_t right) {
    uint64_t hash = ((uint64_t)left << 24 ^ (uint64_t)right) * 0x9e3779b97f4a7c15U >> 32;
    for (;; hash++) {
        rule *slot = &b->slots[hash & b->slot_mask];
        if (slot->rank == 0 || (slot->left == left && slot->right == right)) return slot;
    }
}

void bpe_add_rule(bpe *b, int32_t left, int32_t right, int32_t merged) {
    *find_slot(b, left, right) = (rule){left, right, merged, ++b->rule_count};
}

static bool comes_before(candidate a, candidate b) {
    return a.rule == b.rule ? a.at < b.at : a.rule->rank < b.rule->rank;
}

static void heap_push(bpe *b, candidate added) {
    size_t hole = b->heap_size++;
    for (; hole > 0 && comes_before(added, b->heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        b->heap[hole] = b->heap[(hole - 1) / 2];
    b->heap[hole] = added;
}

static candidate heap_pop(bpe *b) {
    candidate first = b->heap[0];
    candidate last = b->heap[--b->heap_size];
    size_t hole = 0;
    for (size_t child = 1; child < b->heap_size; child = 2 * hole + 1) {
        if (child + 1 < b->heap_size && comes_before(b->heap[child + 1], b->heap[child])) child++;
        if (!comes_before(b->heap[child], last)) break;
        b->heap[hole] = b->heap[child];
        hole = child;
    }
    b->heap[hole] = last;
    return first;
}

/* Offers the merge of the token at a position with the next, if there are both and a rule for them. */
static void offer(bpe *b, const int32_t *tokens, size_t at) {
    if (at == NONE || b->links[at].next == NONE) return;
    const rule *found = find_slot(b, tokens[at], tokens[b->links[at].next]);
    if (found->rank > 0) heap_push(b, (candidate){found, at});
}

static void apply(bpe *b, int32_t *tokens, candidate merge) {
    size_t right = b->links[merge.at].next;
    if (right == NONE || tokens[merge.at] != merge.rule->left || tokens[right] != merge.rule->right) return;
    tokens[merge.at] = merge.rule->merged;
    tokens[right] = MERGED_AWAY;
    size_t after = b->links[right].next;
    b->links[merge.at].next = after;
    if (after != NONE) b->links[after].previous = merge.at;
    offer(b, tokens, b->links[merge.at].previous);
    offer(b, tokens, merge.at);
}

size_t bpe_merge(bpe *b, int32_t *tokens, size_t count) {
    if (count > b->capacity) {
        b->capacity = count;
        b->links = reallocate(b->links, count, sizeof *b->links);
        b->heap = reallocate(b->heap, 2 * count, sizeof *b->heap); /* a merge takes one candidate and adds two */
    }
    for (size_t at = 0; at < count; at++) {
        b->links[at] = (neighbours){at > 0 ? at - 1 : NONE, at + 1 < count ? at + 1 : NONE};
        offer(b, tokens, at);
    }
    while (b->heap_size > 0) apply(b, tokens, heap_pop(b));

    size_t left = 0;
    for (size_t at = 0; at < count; at++)
        if (tokens[at] != MERGED_AWAY) tokens[left++] = tokens[at];
    return left;
}
