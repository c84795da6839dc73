/* Which factor is packed, and the sizes of tiles and blocks: the cheapest by an estimate in cycles. */
#include "backends/codegen/contraction.h"

#include <math.h>

/* A block of the depth makes the widest panel this large, but is no longer than a sum should be. */
#define PANEL_BYTES (48 << 10)
#define BLOCK_DEPTH 256
/* A contraction with at most this many results and at least this depth is split. */
#define SPLIT_RESULTS ((int64_t)1 << 18)
#define SPLIT_DEPTH 16384
#define SPLIT_PARTIALS ((int64_t)1 << 22)
#define MOST_PARTS 64
/* For a line from the second cache, and for one from memory. */
#define LINE_WAIT 3.0
#define MEMORY_WAIT 10.0
#define MOST_BLOCK_PANELS 64

/* The outer axes along which one factor varies and the other does not. */
static uint32_t own_axes(const survey *s, value_id factor, value_id other) {
    uint32_t axes = s->values[factor].varies & ~s->values[other].varies & s->outer;
    for (int axis = 0; axis < s->stage->outer_count; axis++)
        if (s->bound[axis] == 1) axes &= ~axis_bit(axis);
    return axes;
}

bool contraction_suits(const survey *s) {
    value_id factors[2];
    if (!survey_factors(s, factors) || !s->inner) return false;
    int64_t first = survey_bound(s, own_axes(s, factors[0], factors[1]));
    int64_t second = survey_bound(s, own_axes(s, factors[1], factors[0]));
    if (first <= 4 || second <= 4) return false;
    /* A few rows times a long matrix that lies along its columns: memory is the limit, and streaming it is fastest. */
    value_id longer = factors[first < second];
    const kernel_value *matrix = &s->stage->values[longer];
    bool thin = (first < second ? first : second) <= 16 && (first < second ? second : first) >= 1024;
    bool along_columns = matrix->kind == VALUE_LOAD && survey_access(s, &matrix->access).unit & s->outer;
    return !(thin && along_columns && s->stage->axis_count == s->stage->outer_count + 1);
}

static double size_of(const survey *s, const axis_list *axes) { return (double)survey_size(s, axes_set(axes)); }

/* The vectors that it takes to cover the axes, with vectors along one of them. */
static double vectors_over(const survey *s, uint32_t axes, int along) {
    return (double)survey_size(s, axes & ~axis_bit(along)) * ceil((double)s->size[along] / survey_lanes(s, along));
}

static double panel_count(const survey *s, const contraction *c) {
    double panels = 1, room = c->width;
    for (int i = c->columns.count - 1; i >= 0; i--) {
        double size = (double)s->size[c->columns.at[i]];
        panels *= ceil(size / room);
        room = fmax(floor(room / size), 1);
    }
    return panels;
}

static double copy_cost(const survey *s, value_id root, uint32_t axes, int along) {
    return vectors_over(s, axes, along) * (1 + survey_vector_cost(s, root, along, axes));
}

static bool is_plain_load(const survey *s, value_id id, uint32_t axes) {
    const kernel_value *v = &s->stage->values[id];
    if (v->kind != VALUE_LOAD || v->operands[0] != NO_VALUE) return false;
    slopes address = survey_access(s, &v->access);
    return !(address.varies & ~address.linear & axes);
}

/* Scalars that do not lie along the depth take a new cache line at every step, which no hardware fetches ahead. */
static double choose_staging(const survey *s, contraction *c) {
    uint32_t axes = axes_set(&c->rows) | s->inner;
    double passes = ceil(panel_count(s, c) / (double)c->block_panels);
    double waits = LINE_WAIT * (double)survey_size(s, axes) / c->height * panel_count(s, c);
    double costs[] = {INFINITY, passes * copy_cost(s, c->scalars, axes, axes_last(&c->depth)),
                      passes * copy_cost(s, c->scalars, axes, axes_last(&c->rows)) + waits};
    if (is_plain_load(s, c->scalars, axes))
        costs[STAGING_NONE] = survey_access(s, &s->stage->values[c->scalars].access).unit & s->inner ? 0 : waits;
    c->staging = STAGING_NONE;
    for (staging way = STAGING_ALONG_DEPTH; way <= STAGING_ALONG_ROWS; way++)
        if (costs[way] < costs[c->staging]) c->staging = way;
    return costs[c->staging];
}

static void choose_blocks(const lowering *l, contraction *c) {
    const survey *s = l->survey;
    int64_t bytes = (int64_t)dtype_size(c->dtype), depth = clamped(survey_size(s, s->inner), 64, c->block_depth);
    int64_t rows = rounded_up(survey_bound(s, axes_set(&c->rows)), c->height);
    c->block_rows = rounded_up(clamped(l->target->l2_bytes / 4 / (depth * bytes), 64, 512), c->height);
    c->block_rows = clamped(c->block_rows, 1, rows);
    c->block_panels = clamped(l->target->l2_bytes / 4 * 3 / (c->block_rows * c->width * bytes), 1, MOST_BLOCK_PANELS);
}

static double estimate(const lowering *l, contraction *c) {
    const survey *s = l->survey;
    choose_blocks(l, c);
    double rows = size_of(s, &c->rows), depth = size_of(s, &c->depth), panels = panel_count(s, c);
    int vectors = c->width / c->lanes, along = axes_last(&c->columns);
    double step = fmax(fmax(c->height * vectors / 2.0, 4), 0.6 * (c->height + vectors)) + 0.06 * (c->height + vectors);
    double cost = ceil(rows / c->height) * panels * (depth * (step + 0.3) + 20 + c->height * vectors);

    uint32_t columns = axes_set(&c->columns), results = columns | axes_set(&c->rows);
    cost += ceil(rows / (double)c->block_rows) * copy_cost(s, c->vectors, columns | s->inner, along);
    if (rows < FEW_ROWS && lowering_reads_large(l, c->vectors))
        cost += MEMORY_WAIT * vectors_over(s, columns | s->inner, along);
    cost += choose_staging(s, c);
    axis_list stored = survey_order(s, STORES, results);
    if (axes_last(&stored) != along) cost += 6 * vectors_over(s, results, axes_last(&stored));
    return cost;
}

static split choose_split(const lowering *l) {
    const survey *s = l->survey;
    split parts = {.most_parts = 1, .least_part = (int64_t)4 * BLOCK_DEPTH, .inner = axes_in(s->inner)};
    parts.outer = survey_order(s, STORES, s->outer);
    int64_t results = survey_bound(s, s->outer);
    if (lowering_is_parallel(l) && results <= SPLIT_RESULTS && survey_bound(s, s->inner) >= SPLIT_DEPTH)
        parts.most_parts = clamped(SPLIT_PARTIALS / results, 1, MOST_PARTS);
    return parts;
}

contraction contraction_plan(const lowering *l) {
    const survey *s = l->survey;
    value_id factors[2];
    survey_factors(s, factors);
    contraction c = {.dtype = s->stage->values[s->fold].dtype, .depth = axes_in(s->inner), .lanes = s->lanes};
    c.block_depth = clamped(PANEL_BYTES / (TILE_MAX_VECTORS * l->target->vector_bytes), 1, BLOCK_DEPTH);
    c.split = choose_split(l);
    contraction best = c;
    double least = INFINITY;
    for (int side = 0; side < 2; side++) {
        c.scalars = factors[side];
        c.vectors = factors[!side];
        uint32_t rows = own_axes(s, c.scalars, c.vectors), columns = own_axes(s, c.vectors, c.scalars);
        c.rows = axes_in(rows);
        c.columns = axes_in(columns);
        c.batch = axes_in(s->outer & ~rows & ~columns);
        for (int vectors = TILE_MAX_VECTORS; vectors > 0; vectors--) {
            int spare = l->target->vector_registers - vectors - (l->target->fused_multiply_add ? 1 : 2);
            c.width = vectors * c.lanes;
            for (c.height = (int)clamped(spare / vectors, 1, TILE_MAX_HEIGHT); c.height >= 4; c.height--) {
                double cost = estimate(l, &c);
                if (cost < least) best = c;
                least = fmin(cost, least);
            }
        }
    }
    return best;
}
