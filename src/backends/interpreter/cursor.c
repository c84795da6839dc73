/* A value that does not vary along the lane axis is computed once a block, and one that does not vary along the axes
 * that moved is not computed again. Addresses are unsigned, because those of masked lanes may be anything. */
#include "backends/interpreter/cursor.h"

#include <string.h>

/* In `moved`: even values that vary along no axis are out of date. */
#define EVERYTHING_MOVED (UINT64_C(1) << KERNEL_MAX_AXES)

void cursor_enter(cursor *c, const kernel_stage *stage, const stage_loops *loops) {
    c->stage = stage;
    c->loops = loops;
    c->lane_count = 1;
    c->moved = EVERYTHING_MOVED;
}

static int64_t axis_step(const stage_loops *loops, int axis) {
    return axis == loops->lane_axis ? INTERPRETER_LANES : 1;
}

static int64_t axis_blocks(const stage_loops *loops, int axis) {
    return axis == loops->lane_axis ? (loops->extents[axis] + INTERPRETER_LANES - 1) / INTERPRETER_LANES
                                    : loops->extents[axis];
}

int64_t stage_loops_block_count(const stage_loops *loops, int first, int end) {
    uint64_t count = 1; /* unsigned: the product can overflow only if a later extent is 0 */
    for (int axis = first; axis < end; axis++) count *= (uint64_t)axis_blocks(loops, axis);
    return (int64_t)count;
}

static void move_to(cursor *c, int axis, int64_t position) {
    if (c->position[axis] != position) c->moved |= UINT64_C(1) << axis;
    c->position[axis] = position;
    if (axis != c->loops->lane_axis) return;
    int64_t left = c->loops->extents[axis] - position;
    c->lane_count = left < INTERPRETER_LANES ? (int)left : INTERPRETER_LANES;
}

void cursor_seek(cursor *c, int first, int end, int64_t block) {
    for (int axis = end - 1; axis >= first; axis--) {
        int64_t blocks = axis_blocks(c->loops, axis);
        move_to(c, axis, block == 0 ? 0 : block % blocks * axis_step(c->loops, axis));
        if (block != 0) block /= blocks;
    }
}

bool cursor_advance(cursor *c, int first, int end) {
    for (int axis = end - 1; axis >= first; axis--) {
        int64_t next = c->position[axis] + axis_step(c->loops, axis);
        bool inside = next < c->loops->extents[axis];
        move_to(c, axis, inside ? next : 0);
        if (inside) return true;
    }
    return false;
}

static bool varies(const cursor *c, const kernel_value *v) {
    return c->loops->lane_axis != NO_AXIS && (v->axes >> c->loops->lane_axis & 1);
}

/* Gives `statement` an element size that the compiler knows, so that its copies become moves. */
#define WITH_CONSTANT_SIZE(size, statement)                                                                            \
    switch (size) {                                                                                                    \
    case 1: statement(1); break;                                                                                       \
    case 2: statement(2); break;                                                                                       \
    case 4: statement(4); break;                                                                                       \
    default: statement(8);                                                                                             \
    }

static void repeat_first(unsigned char *lanes, size_t size, ptrdiff_t count) {
    scalar first;
    memcpy(&first, lanes, sizeof first);
#define REPEAT(n)                                                                                                      \
    for (ptrdiff_t i = 1; i < count; i++) memcpy(lanes + i * (n), &first, n)
    WITH_CONSTANT_SIZE(size, REPEAT)
}

/* Copies between dense lanes and the elements at `offsets`. */
static void gather(unsigned char *lanes, const char *base, const uint64_t *offsets, const uint8_t *mask, size_t size,
                   ptrdiff_t count) {
    static const scalar zero = 0;
#define GATHER(n)                                                                                                      \
    for (ptrdiff_t i = 0; i < count; i++)                                                                              \
    memcpy(lanes + i * (n), mask && !mask[i] ? (const char *)&zero : base + (ptrdiff_t)(offsets[i] * (n)), n)
    WITH_CONSTANT_SIZE(size, GATHER)
}

static void scatter(const char *lanes, char *base, const uint64_t *offsets, size_t size, ptrdiff_t count) {
#define SCATTER(n)                                                                                                     \
    for (ptrdiff_t i = 0; i < count; i++) memcpy(base + (ptrdiff_t)(offsets[i] * (n)), lanes + i * (n), n)
    WITH_CONSTANT_SIZE(size, SCATTER)
}

static const void *lanes_of(cursor *c, value_id id, int count) {
    lane_register *r = &c->registers[id];
    if (r->filled >= count) return r->lanes;
    const kernel_value *v = &c->stage->values[id];
    if (v->kind == VALUE_AXIS && varies(c, v)) {
        int64_t *positions = (int64_t *)r->own, first = c->position[v->number];
        for (int i = 0; i < count; i++) positions[i] = first + i;
    } else {
        repeat_first(r->own, dtype_size(v->dtype), count);
    }
    r->filled = count;
    return r->lanes;
}

const void *cursor_lanes(cursor *c, value_id id) { return lanes_of(c, id, c->lane_count); }

static void *define(cursor *c, value_id id, int count) {
    lane_register *r = &c->registers[id];
    r->lanes = r->own;
    r->filled = count;
    return r->own;
}

void *cursor_define(cursor *c, value_id id) { return define(c, id, c->lane_count); }

static uint64_t first_lane(const cursor *c, value_id id) {
    uint64_t x;
    memcpy(&x, c->registers[id].lanes, sizeof x);
    return x;
}

/* Lane i is at element start + i * step, plus the terms whose indices are no plain axis and vary by lane. */
typedef struct address {
    char *base;
    uint64_t start, step;
    bool irregular;
} address;

static bool is_irregular(const cursor *c, const kernel_term *term) {
    const kernel_value *index = &c->stage->values[term->index];
    return index->kind != VALUE_AXIS && varies(c, index);
}

static address locate(const cursor *c, const kernel_access *access) {
    address a = {.base = (access->scratch ? c->scratches : c->launch->arguments)[access->number]};
    for (int i = 0; i < access->term_count; i++) {
        const kernel_term *term = &access->terms[i];
        if (is_irregular(c, term)) {
            a.irregular = true;
            continue;
        }
        uint64_t stride = first_lane(c, term->stride);
        a.start += first_lane(c, term->index) * stride;
        if (varies(c, &c->stage->values[term->index])) a.step += stride;
    }
    return a;
}

static bool is_dense(const address *a, int count) { return !a->irregular && (a->step == 1 || count == 1); }

static void list_offsets(cursor *c, const kernel_access *access, const address *a, uint64_t *offsets, int count) {
    uint64_t offset = a->start;
    for (int i = 0; i < count; i++, offset += a->step) offsets[i] = offset;
    for (int t = 0; a->irregular && t < access->term_count; t++) {
        const kernel_term *term = &access->terms[t];
        if (!is_irregular(c, term)) continue;
        const uint64_t *indices = lanes_of(c, term->index, count), stride = first_lane(c, term->stride);
        for (int i = 0; i < count; i++) offsets[i] += indices[i] * stride;
    }
}

/* A value that is stored must be a copy: an earlier store may overwrite the memory that it came from. */
static bool is_stored(const kernel_stage *stage, value_id id) {
    for (int i = 0; i < stage->store_count; i++)
        if (stage->stores[i].value == id) return true;
    return false;
}

static void load(cursor *c, value_id id, int count) {
    const kernel_value *v = &c->stage->values[id];
    const uint8_t *mask = v->operands[0] == NO_VALUE ? NULL : lanes_of(c, v->operands[0], count);
    size_t size = dtype_size(v->dtype);
    address a = locate(c, &v->access);
    void *own = define(c, id, count);
    if (mask || !is_dense(&a, count)) {
        uint64_t offsets[INTERPRETER_LANES];
        list_offsets(c, &v->access, &a, offsets, count);
        gather(own, a.base, offsets, mask, size, count);
    } else if (count == 1 || v->dtype == TY_BOOL || is_stored(c->stage, id)) {
        memcpy(own, a.base + (ptrdiff_t)(a.start * size), (size_t)count * size);
    } else {
        c->registers[id].lanes = a.base + (ptrdiff_t)(a.start * size);
    }
    /* Any byte but 0 reads as 1. */
    if (v->dtype == TY_BOOL) scalar_apply_array(OP_CAST, TY_BOOL, TY_BOOL, (const void *[]){own}, own, (size_t)count);
}

static void apply(cursor *c, value_id id, int count) {
    const kernel_value *v = &c->stage->values[id];
    int arity = op_table[v->op].arity;
    const void *operands[3] = {NULL};
    for (int i = 0; i < arity; i++) operands[i] = lanes_of(c, v->operands[i], count);
    ty_dtype from = c->stage->values[v->operands[arity - 1]].dtype;
    scalar_apply_array(v->op, v->dtype, from, operands, define(c, id, count), (size_t)count);
}

static void compute(cursor *c, value_id id) {
    const kernel_value *v = &c->stage->values[id];
    int count = varies(c, v) ? c->lane_count : 1;
    switch (v->kind) {
    case VALUE_CONST: memcpy(define(c, id, 1), &v->bits, sizeof(scalar)); break;
    case VALUE_PARAMETER: memcpy(define(c, id, 1), &c->launch->parameters[v->number], sizeof(scalar)); break;
    case VALUE_AXIS: memcpy(define(c, id, 1), &c->position[v->number], sizeof(int64_t)); break;
    case VALUE_LOAD: load(c, id, count); break;
    case VALUE_OP: apply(c, id, count); break;
    }
}

void cursor_compute(cursor *c, const value_list *steps) {
    for (int i = 0; i < steps->count; i++) compute(c, steps->ids[i]);
}

void cursor_update(cursor *c, const value_list *steps) {
    for (int i = 0; i < steps->count; i++)
        if (c->moved & (c->stage->values[steps->ids[i]].axes | EVERYTHING_MOVED)) compute(c, steps->ids[i]);
    c->moved = 0;
}

static void add_to(char *destination, const char *lanes, ty_dtype dtype, int count) {
    scalar_apply_array(OP_ADD, dtype, dtype, (const void *[]){destination, lanes}, destination, (size_t)count);
}

static void store(cursor *c, const kernel_store *s) {
    int count = c->lane_count;
    ty_dtype dtype = c->stage->values[s->value].dtype;
    size_t size = dtype_size(dtype);
    const char *lanes = lanes_of(c, s->value, count);
    address a = locate(c, &s->access);
    uint64_t offsets[INTERPRETER_LANES];
    if (is_dense(&a, count) && s->add) {
        add_to(a.base + (ptrdiff_t)(a.start * size), lanes, dtype, count);
    } else if (is_dense(&a, count)) {
        memcpy(a.base + (ptrdiff_t)(a.start * size), lanes, (size_t)count * size);
    } else if (s->add) {
        list_offsets(c, &s->access, &a, offsets, count);
        for (int i = 0; i < count; i++) add_to(a.base + (ptrdiff_t)(offsets[i] * size), lanes + i * size, dtype, 1);
    } else {
        list_offsets(c, &s->access, &a, offsets, count);
        scatter(lanes, a.base, offsets, size, count);
    }
}

void cursor_store(cursor *c) {
    for (int i = 0; i < c->stage->store_count; i++) store(c, &c->stage->stores[i]);
}
