/* Brings the factors into shared memory, with zeros beyond their ends. A plain, aligned load comes by cp.async, and any
 * other expression by way of registers. */
#include "backends/codegen/gpu/flash.h"

#include <string.h>

/* The fetches that are unrolled, so that their loads are in flight together. */
#define COPIES_TOGETHER 8
#define LOADS_TOGETHER 4

/* `count` rows or columns of a factor, from `first`, and the place for them. */
typedef struct tile {
    const flash *flash;
    const flash_stage *stage;
    value_id value;
    flat_axes positions;
    int count;
    ir_value first, to;
    int panel_rows; /* for warpgroups */
} tile;

static int vector_lanes(const flash *x) { return GPU_VECTOR_BYTES / (int)dtype_size(x->staged_dtype); }

/* Outside panels, an odd number of vectors, so that eight rows cover all the banks. */
int flash_pitch(const flash *x, const flash_stage *p) {
    return x->by_warpgroups ? PANEL_WIDTH : p->width + vector_lanes(x);
}

static ir_value shared_rows(const flash *x, const flash_stage *p, int64_t rows) {
    if (x->by_warpgroups)
        return gpu_shared_panels(x->builder, x->staged_dtype, rows * rounded_up(p->width, PANEL_WIDTH));
    return gpu_shared(x->builder, x->staged_dtype, rows * flash_pitch(x, p));
}

static ir_value place_of(const tile *t, ir_value row, ir_value feature) {
    ir_function *f = t->flash->builder->f;
    if (t->flash->by_warpgroups) return panel_element(f, (panel_tile){t->to, t->panel_rows}, row, feature);
    return ir_offset(f, ir_offset(f, t->to, feature), gpu_times(f, row, flash_pitch(t->flash, t->stage)));
}

static bool has_one_feature_axis(const flash_stage *p) {
    return p->features.axes && p->features.axes == axis_bit(p->features.fastest);
}

/* The access, if the tile is an unconditional load from an argument with a stride for each axis; or NULL. */
static const kernel_access *plain_access(const tile *t) {
    const kernel_stage *stage = t->stage->view.stage;
    const kernel_value *v = &stage->values[t->value];
    if (v->kind != VALUE_LOAD || v->operands[0] != NO_VALUE || v->access.scratch) return NULL;
    stride_sets strides = access_strides(stage, &v->access);
    return strides.varies & ~strides.linear & (t->positions.axes | t->stage->features.axes) ? NULL : &v->access;
}

/* Where a plain tile's elements lie. Axes that step through memory as one are merged, so equal tiles have equal
 * layouts wherever the builder can see that. */
typedef struct layout {
    ir_value base;
    int count;
    ir_value extents[KERNEL_MAX_AXES + 1], strides[KERNEL_MAX_AXES + 1];
} layout;

static void add_axes(layout *l, const thread_view *tv, const view *v, axis_set axes) {
    for (int start = l->count, axis; axes; axes &= ~axis_bit(axis)) {
        axis = last_axis(axes);
        int last = l->count - 1;
        if (last >= start && v->strides[axis] == ir_mul(tv->f, l->strides[last], l->extents[last])) {
            l->extents[last] = ir_mul(tv->f, l->extents[last], tv->extents[axis]);
            continue;
        }
        l->extents[l->count] = tv->extents[axis];
        l->strides[l->count++] = v->strides[axis];
    }
}

/* An extent of IR_NONE parts the features from the positions. The base is IR_NONE if the tile is not plain. */
static layout layout_of(const tile *t) {
    const thread_view *tv = &t->stage->view;
    layout l = {0};
    if (!plain_access(t)) return l;
    view v = point_view(&tv->point, plain_access(t), t->positions.axes | t->stage->features.axes);
    l.base = v.base;
    add_axes(&l, tv, &v, t->stage->features.axes);
    l.count++;
    add_axes(&l, tv, &v, t->positions.axes);
    return l;
}

static tile of_columns(const flash *x, const flash_stage *p) {
    return (tile){x, p, p->of_columns.value, p->columns, x->chunk, IR_NONE, IR_NONE, x->chunk * x->buffers};
}

/* The backward passes use a factor both for scores and for sums, and fetch it once. */
void flash_lay_out_tiles(flash *x) {
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        if (!p->is_gemm) continue;
        if (p->role != ROLE_REDUCER) p->of_rows.tiles = shared_rows(x, p, flash_rows(x));
        tile own = of_columns(x, p);
        layout wanted = layout_of(&own);
        p->of_columns.borrows = false;
        for (const flash_stage *q = x->stages; q < p && wanted.base && !p->of_columns.borrows; q++) {
            if (!q->is_gemm || !flash_in_loop(x, q) || q->width != p->width) continue;
            tile other = of_columns(x, q);
            layout there = layout_of(&other);
            p->of_columns.borrows = memcmp(&wanted, &there, sizeof there) == 0;
            p->of_columns.tiles = q->of_columns.tiles;
        }
        if (!p->of_columns.borrows) p->of_columns.tiles = shared_rows(x, p, own.panel_rows);
    }
}

static bool is_dense(const tile *t) {
    const kernel_stage *stage = t->stage->view.stage;
    const kernel_value *v = &stage->values[t->value];
    return v->kind != VALUE_LOAD || access_is_dense(stage, &v->access, t->stage->features.fastest);
}

/* Whether all of the tile's vectors are whole and aligned. */
static ir_value can_copy(const tile *t) {
    const flash_stage *p = t->stage;
    ir_function *f = p->view.f;
    if (!gpu_copies_async(t->flash->builder) || !has_one_feature_axis(p) || !plain_access(t) || !is_dense(t))
        return ir_bool(f, false);
    layout l = layout_of(t);
    ir_value bits = l.extents[0];
    for (int i = 2; i < l.count; i++) bits = ir_binary(f, OP_OR, bits, l.strides[i]);
    ir_value whole = ir_with_int(f, OP_EQ, ir_with_int(f, OP_AND, bits, vector_lanes(t->flash) - 1), 0);
    ir_value offset = ir_with_int(f, OP_AND, ir_retype(f, l.base, ir_vector(TY_I64, 1)), GPU_VECTOR_BYTES - 1);
    return ir_both(f, ir_with_int(f, OP_EQ, offset, 0), whole);
}

/* Neighbouring threads follow the features, unless those are strided in memory. */
static void move_tile(const tile *t, bool copies, int most_together) {
    const flash_stage *p = t->stage;
    gpu_builder *b = t->flash->builder;
    ir_function *f = b->f;
    int threads = b->shape->threads, lanes = has_one_feature_axis(p) ? vector_lanes(t->flash) : 1;
    int in_row = p->width / lanes,
        across = is_dense(t) ? gpu_power_of_two(in_row, threads) : (int)greater(threads / t->count, 1);
    int down = threads / across, turns = (int)greater(t->count / down, 1), together = (int)lesser(turns, most_together);
    ir_value column = gpu_times(f, ir_repeat(f, gpu_tiles(f, ir_int(f, in_row), across)), across);
    column = ir_add(f, column, group_rank(b, (thread_group){across, is_dense(t) ? 1 : down}));
    ir_value top = gpu_times(f, ir_repeat(f, ir_int(f, turns / together)), (int64_t)together * down);
    top = ir_add(f, top, group_rank(b, (thread_group){down, is_dense(t) ? across : 1}));

    ir_if(f, ir_both(f, ir_with_int(f, OP_LT, column, in_row), ir_with_int(f, OP_LT, top, t->count)));
    ir_value feature = gpu_times(f, column, lanes), places[COPIES_TOGETHER], values[COPIES_TOGETHER];
    point at = p->view.point;
    at.anchor = IR_NONE;
    ir_value has_feature =
        flat_enter(&p->view, &at, (flat_axes){p->features.axes, p->features.fastest, lanes}, feature, lanes);
    for (int i = 0; i < together; i++) {
        ir_value row = gpu_plus(f, top, (int64_t)i * down);
        ir_value exists = ir_both(f, has_feature, flat_enter(&p->view, &at, t->positions, ir_add(f, t->first, row), 1));
        places[i] = place_of(t, row, feature);
        if (copies)
            gpu_copy_start(b, places[i], point_address(&at, plain_access(t)), exists);
        else
            values[i] = value_or_zeros(&at, t->value, t->flash->staged_dtype, exists);
    }
    for (int i = 0; i < together && !copies; i++) ir_store(f, places[i], values[i], IR_NONE);
    for (int i = 0; i < 3; i++) ir_end(f);
}

static void fetch(const tile *t) {
    ir_function *f = t->stage->view.f;
    ir_value copies = can_copy(t);
    if (ir_is(f, copies, 0)) {
        move_tile(t, false, LOADS_TOGETHER);
        return;
    }
    ir_if(f, copies);
    move_tile(t, true, COPIES_TOGETHER);
    ir_else(f);
    move_tile(t, false, 1);
    ir_end(f);
}

void flash_fetch_rows(flash *x) {
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        if (flash_makes_scores(p))
            fetch(
                &(tile){x, p, p->of_rows.value, p->rows, flash_rows(x), x->first_row, p->of_rows.tiles, flash_rows(x)});
    }
}

void flash_fetch_columns(flash *x, ir_value first, ir_value buffer) {
    ir_function *f = x->builder->f;
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        if (!p->is_gemm || p->of_columns.borrows) continue;
        tile t = of_columns(x, p);
        t.first = first;
        t.to = ir_offset(f, p->of_columns.tiles, gpu_times(f, buffer, (int64_t)x->chunk * flash_pitch(x, p)));
        fetch(&t);
    }
}
