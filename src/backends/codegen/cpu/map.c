/* Elementwise work over a region: map stages, epilogues and the packing of operands. A value that is contiguous along
 * another axis than the vectors' is turned: squares of it are read along that axis and transposed in registers. */
#include "backends/codegen/cpu/map.h"

#include "backends/codegen/cpu/fission.h"
#include "backends/codegen/cpu/merge.h"

#define MAX_TRANSPOSED 4
/* The tile of a map that turns, along the axis that it reads and in all. */
#define TURNED_TILE_DEPTH 256
#define TURNED_TILE 16384
/* Within that, what is turned at once. Whole cache lines are read along the one axis, and written along the other. */
#define BLOCK_DEPTH 128
#define BLOCK_WIDTH 64
/* An output of this size would only push other things out of the caches. */
#define STREAMING_BYTES ((int64_t)10 << 20)
/* A loop that does more than this is a long chain of arithmetic. */
#define BUSY_WORK 16
#define ROWS_AHEAD 8

typedef struct transposition {
    int axis, count;
    value_id ids[MAX_TRANSPOSED];
} transposition;

static stride_sets strides_of_view(const point *p, const view *v) {
    stride_sets address = {0};
    for (int axis = 0; axis < p->stage->axis_count; axis++) {
        if (v->strides[axis]) address.varies |= axis_bit(axis);
        if (ir_is(p->f, v->strides[axis], 1)) address.unit |= axis_bit(axis);
    }
    return address;
}

static stride_sets strides_in_memory(const analysis *s, const point *p, value_id id) {
    if (point_memory(p, id)) return strides_of_view(p, point_memory(p, id));
    const kernel_value *v = &s->stage->values[id];
    return v->kind == VALUE_LOAD ? analysis_access(s, &v->access) : (stride_sets){0};
}

static transposition find_transposition(const analysis *s, const point *p, const axis_list *axes, value_id root) {
    transposition t = {.axis = NO_AXIS};
    int along = axes_last(axes), lanes = analysis_lanes(s, along);
    if (lanes < 4 || s->size[along] < 4) return t;
    analysis_mark(s, root);
    for (value_id id = 0; id < s->stage->value_count && t.count < MAX_TRANSPOSED; id++) {
        stride_sets address = s->marks[id] ? strides_in_memory(s, p, id) : (stride_sets){0};
        if (!(address.varies & ~address.unit & axis_bit(along))) continue;
        for (int i = 0; t.axis == NO_AXIS && i < axes->count; i++)
            if (address.unit & axis_bit(axes->at[i]) && s->size[axes->at[i]] > 4) t.axis = axes->at[i];
        if (address.unit & axis_bit(t.axis)) t.ids[t.count++] = id;
    }
    return t;
}

/* Rows `distance` apart exchange elements as a unit of the size of `block` goes to and fro in a group of `group`. */
static void interleave(ir_function *f, ir_value *rows, int lanes, int distance, int block, int group) {
    for (int row = 0; row < lanes; row++) {
        if (row & distance) continue;
        ir_value a = rows[row], b = rows[row + distance];
        for (int half = 0; half < 2; half++) {
            uint8_t pattern[IR_MAX_LANES];
            for (int i = 0; i < lanes; i++) {
                int within = i % group, source = within / block % 2;
                int from = i - within + half * group / 2 + within / (2 * block) * block + within % block;
                pattern[i] = (uint8_t)(source * lanes + from);
            }
            rows[row + half * distance] = ir_shuffle(f, a, b, pattern, lanes);
        }
    }
}

/* Each round zips the first half of the rows with the second. As a loop, this compiles several times faster. */
static void transpose_in_rounds(ir_function *f, ir_value *rows, int lanes) {
    ir_value variables[IR_MAX_LANES];
    for (int i = 0; i < lanes; i++) variables[i] = ir_variable(f, rows[i]);
    ir_repeat(f, ir_int(f, __builtin_ctz((unsigned)lanes)));
    for (int i = 0; i < lanes; i++) rows[i] = ir_get(f, variables[i]);
    interleave(f, rows, lanes, lanes / 2, 1, lanes);
    for (int i = 0; i < lanes; i++) ir_set(f, variables[i], rows[i / 2 + i % 2 * lanes / 2]);
    ir_end(f);
    for (int i = 0; i < lanes; i++) rows[i] = ir_get(f, variables[i]);
}

/* First the squares of four lanes are transposed, then the squares themselves: the shuffles that CPUs have. */
static void transpose(ir_function *f, ir_value *rows, int lanes) {
    interleave(f, rows, lanes, 2, 1, 4);
    interleave(f, rows, lanes, 1, 1, 4);
    for (int distance = lanes / 2; distance >= 4; distance /= 2) interleave(f, rows, lanes, distance, 4, lanes);
}

/* Position i of the square along the axis. One that it lacks is its last, unless the memory has room for that. */
static ir_value position_in(ir_function *f, const region *square, int axis, int i, const view *memory) {
    ir_value last = ir_with_int(f, OP_SUB, square->count[axis], 1);
    return ir_add(f, square->first[axis],
                  memory && memory->has_spare_rows ? ir_int(f, i) : ir_with_int(f, OP_MIN, last, i));
}

static void prefetch_row(const analysis *s, const point *p, const kernel_access *access, int axis, int cache) {
    stride_sets address = analysis_access(s, access);
    if (!access->scratch && address.varies == address.linear && address.varies & axis_bit(axis) &&
        address.unit & axis_bit(p->vector_axis))
        ir_prefetch(p->f, point_address(p, access), cache);
}

/* Prefetches what the root loads and stores, some rows further down the axis. */
static void prefetch_rows(const analysis *s, point p, value_id root, int axis) {
    if (!p.prefetches_rows || axis == NO_AXIS) return;
    p.positions[axis] = ir_with_int(p.f, OP_ADD, p.positions[axis], ROWS_AHEAD);
    analysis_mark(s, root);
    for (value_id id = 0; id < s->stage->value_count; id++)
        if (s->marks[id] && s->stage->values[id].kind == VALUE_LOAD)
            prefetch_row(s, &p, &s->stage->values[id].access, axis, 1);
    for (int i = 0; root == STORES && i < s->stage->store_count; i++)
        prefetch_row(s, &p, &s->stage->stores[i].access, axis, IR_FOR_WRITING);
}

/* The reader has vectors along the turned axis. Whole vectors are stored, and the rows that do not count first. */
static void transpose_square(point reader, const region *square, int along, value_id id, const view *into) {
    ir_function *f = reader.f;
    int lanes = reader.lanes, turned = reader.vector_axis;
    const view *from = point_memory(&reader, id);
    ir_value rows[IR_MAX_LANES];
    point writer = reader;
    for (int i = 0; i < lanes; i++) {
        reader.positions[along] = position_in(f, square, along, i, from);
        rows[i] = ir_splat(f, point_value(&reader, id), lanes);
    }
    if (lanes > 8)
        transpose_in_rounds(f, rows, lanes);
    else
        transpose(f, rows, lanes);
    writer.vector_axis = along;
    for (int i = lanes - 1; i >= 0; i--) {
        writer.positions[turned] = position_in(f, square, turned, i, into);
        view_store(&writer, into, rows[i]);
    }
}

static void finish(const point *p, value_id root, const view *into) {
    if (root == STORES)
        point_store_all(p);
    else
        view_store(p, into, point_value(p, root));
}

/* Opens a loop over the axis in steps, and narrows the region to the step. Gives its length, unless that is `step`. */
static ir_value step_along(point *p, region *r, int axis, int64_t step) {
    ir_function *f = p->f;
    ir_value count = r->count[axis], offset = ir_loop(f, ir_int(f, 0), count, ir_int(f, step));
    bool whole = ir_is(f, ir_with_int(f, OP_REM, count, step), 0);
    p->positions[axis] = r->first[axis] = ir_add(f, r->first[axis], offset);
    r->count[axis] = ir_int(f, step);
    if (!whole) r->count[axis] = region_positive(f, ir_min(f, ir_sub(f, count, offset), r->count[axis]));
    return whole ? IR_NONE : r->count[axis];
}

static void transpose_region(const analysis *s, point p, region square, int along, const transposition *t,
                             const view *into) {
    p.vector_axis = t->axis;
    p.lanes = analysis_lanes(s, along);
    step_along(&p, &square, along, p.lanes);
    p.active = step_along(&p, &square, t->axis, p.lanes);
    for (int i = 0; i < t->count; i++) transpose_square(p, &square, along, t->ids[i], &into[i]);
    ir_end(p.f);
    ir_end(p.f);
}

static int lanes_for(const analysis *s, int along, value_id root) {
    return root == STORES && analysis_work(s, root) > BUSY_WORK ? analysis_paired_lanes(s, along)
                                                                : analysis_lanes(s, along);
}

static void map_plainly(const analysis *s, point p, region r, int down, int along, value_id root, const view *into) {
    axis_list axes = axes_in(axis_bit(down));
    region_enter(&p, &r, &axes);
    fission chain;
    bool fissioned = fission_plan(&chain, s, &p, along, root);
    if (fissioned) {
        step_along(&p, &r, along, FISSION_POSITIONS);
        fission_run(&chain, s, &p, &r, root);
    }
    for (sweep v = sweep_start(&p, &r, along, lanes_for(s, along, root), 1); sweep_next(&v);) {
        prefetch_rows(s, p, root, down);
        finish(&p, root, into);
    }
    if (fissioned) ir_end(p.f);
    region_leave(&p, &axes);
}

static void map_transposed(const analysis *s, point p, region block, int along, const transposition *t, value_id root,
                           const view *into) {
    ir_function *f = p.f;
    if (root == t->ids[0] && into->has_spare_lanes) {
        transpose_region(s, p, block, along, t, into);
        return;
    }
    step_along(&p, &block, t->axis, BLOCK_DEPTH);
    step_along(&p, &block, along, BLOCK_WIDTH);
    view turned[MAX_TRANSPOSED];
    axis_list rows = axes_in(axis_bit(t->axis)), columns = axes_in(axis_bit(along));
    for (int i = 0; i < t->count; i++) {
        turned[i] = (view){.base = ir_array(f, p.stage->values[t->ids[i]].dtype, BLOCK_DEPTH * BLOCK_WIDTH)};
        turned[i].has_spare_lanes = turned[i].has_spare_rows = true;
        region_lay_out(f, &block, &columns, ir_int(f, 1), &turned[i]);
        region_lay_out(f, &block, &rows, ir_int(f, BLOCK_WIDTH), &turned[i]);
    }
    transpose_region(s, p, block, along, t, turned);
    for (int i = 0; i < t->count; i++) point_substitute(&p, t->ids[i], IR_NONE, &turned[i]);
    map_plainly(s, p, block, t->axis, along, root, into);
    ir_end(f);
    ir_end(f);
}

void map_region(const lowering *l, point p, const region *r, const axis_list *axes, value_id root, const view *into) {
    analysis s = *l->analysis;
    region merged = *r;
    axis_list left = *axes, others = {0};
    merge_axes(&s, &p, &merged, &left, root, into);
    int along = axes_last(&left);
    transposition t = find_transposition(&s, &p, &left, root);
    int down = t.count > 0 || left.count < 2 ? t.axis : left.at[left.count - 2];
    for (int i = 0; i < left.count - 1; i++)
        if (left.at[i] != down) others.at[others.count++] = left.at[i];
    region_enter(&p, &merged, &others);
    if (t.count > 0)
        map_transposed(&s, p, merged, along, &t, root, into);
    else
        map_plainly(&s, p, merged, down, along, root, into);
    region_leave(&p, &others);
}

static bool stores_huge(const lowering *l) {
    const kernel_stage *stage = l->analysis->stage;
    for (int i = 0; i < stage->store_count; i++)
        if (lowering_footprint(l, &stage->stores[i].access) >= STREAMING_BYTES) return true;
    return false;
}

static region tile_of_map(lowering *l, point *p, const region *r, const axis_list *axes) {
    const analysis *s = l->analysis;
    int turned = find_transposition(s, p, axes, STORES).axis, along = axes_last(axes);
    if (turned == NO_AXIS) return lowering_tiles(l, p, r, axes, ITEM_WORK / analysis_work(s, STORES) + IR_MAX_LANES);
    int64_t depth = clamped(rounded_up(s->size[turned], s->lanes), 1, TURNED_TILE_DEPTH);
    axis_list first = axes_in(axis_bit(turned)), rest = axes_ending_with(s->outer & ~axis_bit(turned), along);
    tiling t = tiling_start(l->f);
    tiling_fit(l->f, &t, r, &first, depth, s->lanes);
    tiling_fit(l->f, &t, r, &rest, rounded_up(TURNED_TILE / depth, BLOCK_WIDTH), IR_MAX_LANES);
    return tiling_tile(l->f, &t, r, lowering_items(l, p, t.count, s->outer));
}

void lower_map(lowering *l, point *p, const region *r) {
    const analysis *s = l->analysis;
    axis_list axes = analysis_order(s, STORES, s->outer);
    region tile = *r;
    if (lowering_is_parallel(l))
        tile = tile_of_map(l, p, r, &axes);
    else
        lowering_items(l, p, ir_int(l->f, 1), s->outer);
    if (lowering_is_parallel(l) && lowering_reads_large(l, STORES)) p->prefetch_distance = STREAM_PREFETCH_DISTANCE;
    p->streams = stores_huge(l);
    l->streamed |= p->streams;
    map_region(l, *p, &tile, &axes, STORES, NULL);
    ir_end(l->f);
}
