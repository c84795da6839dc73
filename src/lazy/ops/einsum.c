/* Einstein summation, as a series of contractions of two terms at a time. */
#include "lazy/ops/product.h"

#include "base/memory.h"
#include "lazy/ops/promote.h"
#include "lazy/ops/reduce.h"

#include <string.h>

/* The axes of "..." are the labels below FIRST_LETTER, counted so that the last axis is FIRST_LETTER - 1. */
enum { FIRST_LETTER = TY_MAX_RANK, LETTERS = 26, LABEL_COUNT = FIRST_LETTER + 2 * LETTERS, MAX_OPERANDS = 64 };

typedef struct label_list {
    int count;
    int at[LABEL_COUNT];
} label_list;

typedef struct einsum_term {
    node *value;
    label_list labels; /* one for each axis */
} einsum_term;

typedef struct einsum {
    const char *equation, *cursor;
    sym extents[LABEL_COUNT];
    int uses[LABEL_COUNT];
    label_list result;
    size_t term_count;
    einsum_term terms[];
} einsum;

static bool has_label(const label_list *list, int label) {
    for (int i = 0; i < list->count; i++)
        if (list->at[i] == label) return true;
    return false;
}

static void add_label(label_list *list, int label) {
    if (!has_label(list, label)) list->at[list->count++] = label;
}

static int label_of(char c) {
    if (c >= 'A' && c <= 'Z') return FIRST_LETTER + c - 'A';
    return c >= 'a' && c <= 'z' ? FIRST_LETTER + LETTERS + c - 'a' : -1;
}

static char letter_of(int label) {
    int letter = label - FIRST_LETTER;
    return (char)(letter < 0 ? '.' : letter < LETTERS ? 'A' + letter : 'a' + letter - LETTERS);
}

static bool refuse(const einsum *e, const char *why) {
    return error_false(TY_ERROR_ARGUMENT, "the equation \"%.200s\" %s", e->equation, why);
}

static bool skip(einsum *e, const char *token) {
    e->cursor += strspn(e->cursor, " ");
    if (strncmp(e->cursor, token, strlen(token)) != 0) return false;
    e->cursor += strlen(token);
    return true;
}

/* Reads letters, and notes how many came before a "...", or -1 if there is none. */
static bool read_subscripts(einsum *e, label_list *letters, int *ellipsis) {
    *ellipsis = -1;
    for (;;) {
        if (skip(e, "...")) {
            if (*ellipsis >= 0) return refuse(e, "has two ellipses in one term");
            *ellipsis = letters->count;
        } else if (label_of(*e->cursor) < 0) {
            return true;
        } else if (letters->count == TY_MAX_RANK) {
            return refuse(e, "has a term with more axes than a tensor can have");
        } else {
            letters->at[letters->count++] = label_of(*e->cursor++);
        }
    }
}

static void insert_ellipsis(label_list *list, int at, int count) {
    memmove(list->at + at + count, list->at + at, (size_t)(list->count - at) * sizeof(int));
    for (int i = 0; i < count; i++) list->at[at + i] = FIRST_LETTER - count + i;
    list->count += count;
}

/* An extent of 1 broadcasts between operands, but not along a diagonal. */
static bool note_extents(einsum *e, const einsum_term *t, size_t number) {
    for (int i = 0; i < t->labels.count; i++) {
        int label = t->labels.at[i];
        sym own = t->value->extents[i], other = e->uses[label]++ ? e->extents[label] : 1;
        bool fits = extent_broadcast(other, own, &e->extents[label]);
        for (int j = 0; fits && j < i; j++) {
            other = t->value->extents[j];
            fits = t->labels.at[j] != label || assume_equal(own, other);
        }
        if (!fits)
            return error_false(TY_ERROR_SHAPE, "label '%c' has extent %s in operand %zu, but had %s before",
                               letter_of(label), extent_name(own).text, number, extent_name(other).text);
    }
    return true;
}

static bool read_operand(einsum *e, size_t number) {
    einsum_term *t = &e->terms[number];
    int ellipsis;
    if (!read_subscripts(e, &t->labels, &ellipsis)) return false;
    if (*e->cursor && !strchr(",-", *e->cursor)) return refuse(e, "may hold only letters, commas, \"...\" and \"->\"");
    int unnamed = t->value->rank - t->labels.count;
    ty_dims shape = node_shape(t->value);
    if (unnamed < 0 || (unnamed > 0 && ellipsis < 0))
        return error_false(TY_ERROR_SHAPE, "operand %zu has shape %s, but \"%.200s\" gives it %d labels", number,
                           shape_name(&shape).text, e->equation, t->labels.count);
    if (unnamed) insert_ellipsis(&t->labels, ellipsis, unnamed);
    return note_extents(e, t, number);
}

static bool read_result(einsum *e) {
    int ellipsis = 0, unnamed = 0;
    if (skip(e, "->")) {
        if (!read_subscripts(e, &e->result, &ellipsis)) return false;
    } else {
        for (int label = FIRST_LETTER; label < LABEL_COUNT; label++)
            if (e->uses[label] == 1) add_label(&e->result, label);
    }
    if (*e->cursor) return refuse(e, "must end with the labels of the result");
    label_list seen = {0};
    for (int i = 0; i < e->result.count; i++) {
        if (!e->uses[e->result.at[i]]) return refuse(e, "has a label in its result that no operand has");
        add_label(&seen, e->result.at[i]);
    }
    if (seen.count < e->result.count) return refuse(e, "has a label twice in its result");
    for (int label = 0; label < FIRST_LETTER; label++) unnamed += e->uses[label] > 0;
    if (ellipsis >= 0) insert_ellipsis(&e->result, ellipsis, unnamed);
    return true;
}

static bool read_equation(einsum *e) {
    for (size_t i = 0; i < e->term_count; i++) {
        if (!read_operand(e, i)) return false;
        if (skip(e, ",") != (i + 1 < e->term_count))
            return error_false(TY_ERROR_ARGUMENT,
                               "the equation \"%.200s\" must have a term for each of the %zu operands", e->equation,
                               e->term_count);
    }
    return read_result(e);
}

/* A view of the term with an axis for each label. It is a diagonal where the term has a label twice, and repeats where
 * it lacks one. */
static node *arrange(const einsum *e, const einsum_term *t, const label_list *labels) {
    layout own;
    node *base = node_unview(t->value, &own);
    if (!base) return NULL;
    layout view = {.offset = own.offset};
    for (int i = 0; i < labels->count; i++) {
        sym stride = 0;
        for (int j = 0; j < t->labels.count; j++)
            if (t->labels.at[j] == labels->at[i] && !extent_stretches(own.shape.at[j], e->extents[labels->at[i]]))
                stride = sym_add(stride, own.strides[j]);
        if (!layout_insert_axis(&view, i, e->extents[labels->at[i]], stride)) return NULL;
    }
    return node_view(base, &view);
}

static bool is_needed_beyond(const einsum *e, int label, const einsum_term *a, const einsum_term *b) {
    for (const einsum_term *t = e->terms; t < e->terms + e->term_count; t++)
        if (t != a && t != b && has_label(&t->labels, label)) return true;
    return has_label(&e->result, label);
}

/* The labels of two terms: first those that are needed afterwards, in the result's order where they are in it. */
static label_list pair_labels(const einsum *e, const einsum_term *a, const einsum_term *b, int *kept) {
    label_list both = {0}, ordered = {0};
    for (int i = 0; i < a->labels.count; i++) add_label(&both, a->labels.at[i]);
    for (int i = 0; i < b->labels.count; i++) add_label(&both, b->labels.at[i]);
    for (int i = 0; i < e->result.count; i++)
        if (has_label(&both, e->result.at[i])) add_label(&ordered, e->result.at[i]);
    for (int i = 0; i < both.count; i++)
        if (is_needed_beyond(e, both.at[i], a, b)) add_label(&ordered, both.at[i]);
    *kept = ordered.count;
    for (int i = 0; i < both.count; i++) add_label(&ordered, both.at[i]);
    return ordered;
}

/* Replaces a by its contraction with b; or, if they are one term, by its sum over the labels that only it has. */
static bool contract(const einsum *e, einsum_term *a, const einsum_term *b) {
    int kept;
    label_list labels = pair_labels(e, a, b, &kept);
    node *left = arrange(e, a, &labels);
    if (!left) return false;
    axis_set summed = reduce_every_axis(labels.count) & ~reduce_every_axis(kept);
    if (a != b)
        a->value = product_sum(left, arrange(e, b, &labels), summed);
    else
        a->value = summed ? reduce_finish(node_reduce(OP_SUM, left, summed), summed, false) : left;
    a->labels = labels;
    a->labels.count = kept;
    return a->value != NULL;
}

static double multiplications(const einsum *e, const einsum_term *a, const einsum_term *b) {
    double count = 1;
    for (int i = 0; i < a->labels.count; i++) count *= (double)sym_high(e->extents[a->labels.at[i]]);
    for (int i = 0; i < b->labels.count; i++)
        if (!has_label(&a->labels, b->labels.at[i])) count *= (double)sym_high(e->extents[b->labels.at[i]]);
    return count;
}

static bool contract_cheapest_pair(einsum *e) {
    einsum_term *first = &e->terms[0], *second = &e->terms[1], *end = e->terms + e->term_count;
    for (einsum_term *a = e->terms; a < end; a++) {
        for (einsum_term *b = a + 1; b < end; b++) {
            if (multiplications(e, a, b) >= multiplications(e, first, second)) continue;
            first = a;
            second = b;
        }
    }
    if (!contract(e, first, second)) return false;
    *second = e->terms[--e->term_count];
    return true;
}

node *product_einsum(const char *equation, node *const *operands, size_t count) {
    if (!equation) return error_null(TY_ERROR_ARGUMENT, "the equation is NULL");
    if (count == 0 || count > MAX_OPERANDS)
        return error_null(TY_ERROR_ARGUMENT, "there are %zu operands, but there must be 1 to %d", count, MAX_OPERANDS);
    ty_dtype dtype;
    einsum *e =
        promote_dtype(operands, count, &dtype) ? memory_zeroed(1, sizeof(einsum) + count * sizeof(einsum_term)) : NULL;
    if (!e) return NULL;
    e->equation = e->cursor = equation;
    e->term_count = count;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        e->terms[i].value = product_widen(node_cast(operands[i], dtype));
        ok = e->terms[i].value != NULL;
    }
    ok = ok && read_equation(e);
    for (size_t i = 0; ok && i < count; i++) ok = contract(e, &e->terms[i], &e->terms[i]);
    while (ok && e->term_count > 1) ok = contract_cheapest_pair(e);
    node *result = ok ? node_cast(e->terms[0].value, dtype) : NULL;
    memory_free(e);
    return result;
}
