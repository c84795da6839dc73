/* Elementwise work over a region: map stages, epilogues and the packing of operands. A value that is contiguous along
 * another axis than the vectors' is turned: a square of it is read along that axis and transposed in registers. */
#include "backends/codegen/lowering.h"

#define MAX_TURNED 4
/* The tile of a map that turns, along the axis that it reads and in all. */
#define TURNED_TILE_DEPTH 256
#define TURNED_TILE 16384
/* An output of this size would only push other things out of the caches. */
#define STREAMING_BYTES ((int64_t)10 << 20)
/* A loop that does more than this runs too far behind its loads for the hardware to keep fetching. */
#define BUSY_WORK 16

typedef struct turn {
    int axis, count;
    value_id ids[MAX_TURNED];
} turn;

static slopes slopes_of_view(const point *p, const view *v) {
    slopes address = {0};
    for (int axis = 0; axis < p->stage->axis_count; axis++) {
        if (v->strides[axis]) address.varies |= axis_bit(axis);
        if (ir_is(p->f, v->strides[axis], 1)) address.unit |= axis_bit(axis);
    }
    return address;
}

static slopes slopes_in_memory(const survey *s, const point *p, value_id id) {
    for (int i = 0; i < p->substitute_count; i++)
        if (p->substitutes[i].id == id && p->substitutes[i].memory) return slopes_of_view(p, p->substitutes[i].memory);
    const kernel_value *v = &s->stage->values[id];
    return v->kind == VALUE_LOAD ? survey_access(s, &v->access) : (slopes){0};
}

static turn find_turn(const survey *s, const point *p, const axis_list *axes, value_id root) {
    turn t = {.axis = NO_AXIS};
    int along = axes_last(axes), lanes = survey_lanes(s, along);
    if (lanes < 4 || s->size[along] < 4) return t;
    survey_mark(s, root);
    for (value_id id = 0; id < s->stage->value_count && t.count < MAX_TURNED; id++) {
        slopes address = s->marks[id] ? slopes_in_memory(s, p, id) : (slopes){0};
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

/* The point is at the square's corner. Rows past the region's end repeat its last one. */
static view read_square(point p, const region *r, int along, int turned, int lanes, value_id id) {
    ir_function *f = p.f;
    ir_value corner = p.positions[along], rows[IR_MAX_LANES];
    ir_value last = ir_with_int(f, OP_SUB, ir_sub(f, ir_add(f, r->first[along], r->count[along]), corner), 1);
    bool whole = ir_is(f, ir_with_int(f, OP_REM, r->count[along], lanes), 0);
    for (int i = 0; i < lanes; i++) {
        p.positions[along] = ir_add(f, corner, whole ? ir_int(f, i) : ir_with_int(f, OP_MIN, last, i));
        rows[i] = ir_splat(f, point_value(&p, id), lanes);
    }
    if (lanes > 8)
        transpose_in_rounds(f, rows, lanes);
    else
        transpose(f, rows, lanes);
    view square = {.base = ir_array(f, p.stage->values[id].dtype, (int64_t)lanes * lanes)};
    for (int i = 0; i < lanes; i++)
        ir_store(f, ir_offset(f, square.base, ir_int(f, (int64_t)i * lanes)), rows[i], IR_NONE);
    square.strides[along] = ir_int(f, 1);
    square.strides[turned] = ir_int(f, lanes);
    ir_value origin = ir_add(f, corner, ir_with_int(f, OP_MUL, p.positions[turned], lanes));
    square.base = ir_offset(f, square.base, ir_with_int(f, OP_MUL, origin, -1));
    return square;
}

static void finish(const point *p, value_id root, const view *into) {
    if (root == STORES)
        point_store_all(p);
    else
        view_store(p, into, point_value(p, root));
}

/* Opens a loop over the axis in steps of a vector, and narrows the region to the step. Gives the lanes that count. */
static ir_value step_by_vector(point *p, region *r, int axis, int lanes) {
    ir_function *f = p->f;
    ir_value count = r->count[axis], offset = ir_loop(f, ir_int(f, 0), count, ir_int(f, lanes));
    bool whole = ir_is(f, ir_with_int(f, OP_REM, count, lanes), 0);
    p->positions[axis] = r->first[axis] = ir_add(f, r->first[axis], offset);
    r->count[axis] = ir_int(f, lanes);
    if (!whole) r->count[axis] = ir_with_int(f, OP_MAX, ir_min(f, ir_sub(f, count, offset), r->count[axis]), 1);
    return whole ? IR_NONE : r->count[axis];
}

static void map_turned(point *p, region square, int along, int lanes, const turn *t, value_id root, const view *into) {
    step_by_vector(p, &square, along, lanes);
    ir_value active = step_by_vector(p, &square, t->axis, lanes);
    point reader = *p;
    reader.vector_axis = t->axis;
    reader.lanes = lanes;
    reader.active = active;
    view squares[MAX_TURNED];
    for (int i = 0; i < t->count; i++) {
        squares[i] = read_square(reader, &square, along, t->axis, lanes, t->ids[i]);
        point_substitute(p, t->ids[i], IR_NONE, &squares[i]);
    }
    axis_list turned = axes_in(axis_bit(t->axis));
    for (sweep s = sweep_start(p, &square, along, lanes, 1); sweep_next(&s);) {
        region_enter(p, &square, &turned);
        finish(p, root, into);
        region_leave(p, &turned);
    }
    ir_end(p->f);
    ir_end(p->f);
}

void map_region(const lowering *l, point p, const region *r, const axis_list *axes, value_id root, const view *into) {
    int along = axes_last(axes), lanes = survey_lanes(l->survey, along);
    turn t = find_turn(l->survey, &p, axes, root);
    axis_list others = {0};
    for (int i = 0; i < axes->count - 1; i++)
        if (axes->at[i] != t.axis) others.at[others.count++] = axes->at[i];
    region_enter(&p, r, &others);
    if (t.count > 0)
        map_turned(&p, *r, along, lanes, &t, root, into);
    else
        for (sweep s = sweep_start(&p, r, along, lanes, 1); sweep_next(&s);) finish(&p, root, into);
    region_leave(&p, &others);
}

static bool stores_huge(const lowering *l) {
    const kernel_stage *stage = l->survey->stage;
    for (int i = 0; i < stage->store_count; i++)
        if (lowering_footprint(l, &stage->stores[i].access) >= STREAMING_BYTES) return true;
    return false;
}

static region tile_of_map(lowering *l, point *p, const region *r, const axis_list *axes) {
    const survey *s = l->survey;
    int turned = find_turn(s, p, axes, STORES).axis, along = axes_last(axes);
    if (turned == NO_AXIS) return lowering_tiles(l, p, r, axes, ITEM_WORK / survey_work(s, STORES) + s->lanes);
    int64_t depth = clamped(rounded_up(s->size[turned], s->lanes), 1, TURNED_TILE_DEPTH);
    axis_list first = axes_in(axis_bit(turned)), rest = axes_ending_with(s->outer & ~axis_bit(turned), along);
    tiling t = tiling_start(l->f);
    tiling_fit(l->f, &t, r, &first, depth, s->lanes);
    tiling_fit(l->f, &t, r, &rest, rounded_up(TURNED_TILE / depth, s->lanes), s->lanes);
    return tiling_tile(l->f, &t, r, lowering_items(l, p, t.count, s->outer));
}

void lower_map(lowering *l, point *p, const region *r) {
    const survey *s = l->survey;
    axis_list axes = survey_order(s, STORES, s->outer);
    region tile = *r;
    if (lowering_is_parallel(l))
        tile = tile_of_map(l, p, r, &axes);
    else
        lowering_items(l, p, ir_int(l->f, 1), s->outer);
    if (lowering_is_parallel(l) && survey_work(s, STORES) > BUSY_WORK && lowering_reads_large(l, STORES))
        p->reach = STREAM_REACH;
    p->streams = stores_huge(l);
    l->streamed |= p->streams;
    map_region(l, *p, &tile, &axes, STORES, NULL);
    ir_end(l->f);
}
