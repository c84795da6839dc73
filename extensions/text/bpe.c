/* Byte-pair encoding, in O(n log n) for a word of n characters. The word is a linked list of tokens, and a heap holds
 * the merges that neighbours allow: the lowest rank first, and of equals the leftmost. A merge that an earlier one has
 * spoiled is dropped when it comes up. */
#include "model.h"

#define NOWHERE SIZE_MAX

typedef struct link {
    size_t previous, next;
} link;

typedef struct candidate {
    int32_t rank;
    uint32_t merge;
    size_t at; /* the position of its left token */
} candidate;

static int compare_merges(const void *left, const void *right) {
    const merge *a = left, *b = right;
    return a->left != b->left ? a->left - b->left : a->right != b->right ? a->right - b->right : b->rank - a->rank;
}

bool bpe_set_merges(job *j, pool *memory, model *m, merge *merges, size_t count) {
    qsort(merges, count, sizeof *merges, compare_merges);
    m->merges = merges;
    m->merges_from = pool_allocate(j, memory, (size_t)m->size + 1, sizeof *m->merges_from);
    if (!m->merges_from) return false;
    for (size_t i = 0; i < count; i++) m->merges_from[merges[i].left + 1]++;
    for (int32_t id = 0; id < m->size; id++) m->merges_from[id + 1] += m->merges_from[id];
    return true;
}

static const merge *find_merge(const model *m, int32_t left, int32_t right) {
    uint32_t low = m->merges_from[left], high = m->merges_from[left + 1], end = high;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (m->merges[middle].right < right)
            low = middle + 1;
        else
            high = middle;
    }
    return low < end && m->merges[low].right == right ? &m->merges[low] : NULL;
}

static bool comes_before(candidate a, candidate b) { return a.rank != b.rank ? a.rank < b.rank : a.at < b.at; }

static void heap_push(segmenter *s, candidate added) {
    candidate *heap = s->heap.at;
    size_t hole = s->heap.count++;
    for (; hole > 0 && comes_before(added, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = added;
}

static candidate heap_pop(segmenter *s) {
    candidate *heap = s->heap.at;
    candidate first = heap[0], last = heap[--s->heap.count];
    size_t hole = 0;
    for (size_t child = 1; child < s->heap.count; child = 2 * hole + 1) {
        if (child + 1 < s->heap.count && comes_before(heap[child + 1], heap[child])) child++;
        if (!comes_before(heap[child], last)) break;
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = last;
    return first;
}

/* Offers the merge of the token at a position with the next, if there are both and a merge for them. */
static void offer(segmenter *s, const int32_t *ids, size_t at) {
    if (at == NOWHERE || s->links.at[at].next == NOWHERE) return;
    const merge *found = find_merge(s->model, ids[at], ids[s->links.at[at].next]);
    if (found && usable(s, found->merged) != NONE)
        heap_push(s, (candidate){found->rank, (uint32_t)(found - s->model->merges), at});
}

static void apply(segmenter *s, int32_t *ids, candidate c) {
    link *links = s->links.at;
    const merge *m = &s->model->merges[c.merge];
    size_t right = links[c.at].next;
    if (right == NOWHERE || ids[c.at] != m->left || ids[right] != m->right) return;
    ids[c.at] = m->merged;
    ids[right] = NONE;
    size_t after = links[c.at].next = links[right].next;
    if (after != NOWHERE) links[after].previous = c.at;
    offer(s, ids, links[c.at].previous);
    offer(s, ids, c.at);
}

/* Merges the output's ids from `start` on, in place. */
static bool merge_from(segmenter *s, size_t start) {
    size_t count = s->out->count - start;
    if (count < 2) return true;
    /* Each merge takes one candidate and adds at most two. */
    if (!RESERVE(s->job, &s->links, count) || !RESERVE(s->job, &s->heap, 2 * count)) return false;
    int32_t *ids = s->out->at + start;
    for (size_t at = 0; at < count; at++) {
        s->links.at[at] = (link){at > 0 ? at - 1 : NOWHERE, at + 1 < count ? at + 1 : NOWHERE};
        offer(s, ids, at);
    }
    while (s->heap.count > 0) apply(s, ids, heap_pop(s));
    s->out->count = start;
    for (size_t at = 0; at != NOWHERE; at = s->links.at[at].next) s->out->at[s->out->count++] = ids[at];
    return true;
}

bool segment_by_merges(segmenter *s, span word) {
    const model *m = s->model;
    size_t start = s->out->count;
    span unknown = {0}; /* a character whose unknown token is yet to be emitted */
    for (size_t at = 0; at < word.length && job_ok(s->job);) {
        span character = {word.at + at, utf8_size(word.at[at])};
        span prefix = at > 0 ? m->prefix : SPAN("");
        at += character.length;
        span suffix = at == word.length ? m->suffix : SPAN("");
        int32_t node = trie_descend(&m->ids, trie_descend(&m->ids, TRIE_ROOT, prefix), character);
        int32_t id = usable(s, trie_value(&m->ids, trie_descend(&m->ids, node, suffix)));
        if (id != NONE) {
            if (!unknown.at || emit_unknown(s, unknown)) (void)PUSH(s->job, s->out, id);
            unknown.at = NULL;
        } else if (can_fall_back(s, prefix) && can_fall_back(s, character) && can_fall_back(s, suffix)) {
            if (emit_bytes(s, prefix) && emit_bytes(s, character)) emit_bytes(s, suffix);
        } else if (!m->drop_unknown) {
            if (unknown.at && !m->fuse_unknown) emit_unknown(s, unknown);
            unknown = character;
        }
    }
    return job_ok(s->job) && (!unknown.at || emit_unknown(s, unknown)) && merge_from(s, start);
}
