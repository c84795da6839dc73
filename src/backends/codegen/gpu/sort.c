/* A merge sort with a thread for each element. The workspace has two copies of all the keys and their positions, and
 * each round merges runs from one into runs twice as long in the other. */
#include "backends/codegen/gpu/schedules.h"

typedef struct sorting {
    thread_view view;
    point point;
    value_id id;
    ty_dtype dtype; /* of the keys */
    ir_value keys, positions;
    ir_value count, index; /* of all rows' elements, and this thread's among them */
} sorting;

/* Begins a pass, and in it the part for threads that have an element. */
static bool begin_sorting(sorting *sort, gpu_builder *b, const kernel_stage *stage) {
    if (!gpu_begin_stage(b, &sort->view, stage, "sort", b->order->block_threads)) return false;
    ir_function *f = b->f;
    flat_axes all = flatten_axes(&sort->view, sort->view.free, NO_VECTORS);
    sort->id = stage->reduction;
    sort->dtype = stage->values[stage->values[sort->id].operands[0]].dtype;
    if (sort->dtype == TY_BOOL || dtype_is_narrow_float(sort->dtype)) sort->dtype = TY_F32;
    sort->count = flat_size(&sort->view, all);
    sort->keys = gpu_workspace(b, sort->dtype, gpu_times(f, sort->count, 2));
    sort->positions = gpu_workspace(b, TY_I64, gpu_times(f, sort->count, 2));
    ir_value block = gpu_grid(b, gpu_tiles(f, sort->count, b->order->block_threads));
    sort->index = ir_add(f, gpu_times(f, block, b->order->block_threads), b->thread);
    sort->point = sort->view.point;
    ir_if(f, flat_enter(&sort->view, &sort->point, all, sort->index, 1));
    return true;
}

static bool end_sorting(gpu_builder *b) {
    ir_end(b->f);
    return gpu_end(b);
}

static ir_value sorts_before(ir_function *f, ir_value a, ir_value b) {
    if (!dtype_is_float(ir_dtype(f, a))) return ir_less(f, a, b);
    ir_value only_b_is_nan = ir_equal(f, a, a);
    only_b_is_nan = ir_both(f, only_b_is_nan, ir_binary(f, OP_NE, b, b));
    return ir_binary(f, OP_OR, ir_less(f, a, b), only_b_is_nan);
}

/* How many of a sorted run of at most 2^round keys go before this one. Equal keys do if their run is the earlier. */
static ir_value count_before(ir_function *f, ir_value run, ir_value length, ir_value round, ir_value key,
                             ir_value run_is_earlier) {
    ir_value count = ir_variable(f, ir_int(f, 0));
    ir_value bit = ir_sub(f, round, ir_repeat(f, gpu_plus(f, round, 1)));
    ir_value step = ir_binary(f, OP_SHL, ir_int(f, 1), bit);
    ir_value more = ir_add(f, ir_get(f, count), step);
    ir_if(f, ir_binary(f, OP_LE, more, length));
    ir_value other = ir_read(f, run, gpu_plus(f, more, -1));
    ir_value not_after = ir_not(f, sorts_before(f, key, other));
    ir_if(f, ir_select(f, run_is_earlier, not_after, sorts_before(f, other, key)));
    ir_set(f, count, more);
    ir_end(f);
    ir_end(f);
    ir_end(f);
    return ir_get(f, count);
}

static void merge(const sorting *sort, int axis) {
    ir_function *f = sort->view.f;
    ir_value round = ir_input(f, IR_INPUT_ROUND), width = ir_binary(f, OP_SHL, ir_int(f, 1), round);
    ir_value at = sort->point.positions[axis], row = ir_sub(f, sort->index, at);
    ir_value from = ir_mul(f, ir_with_int(f, OP_REM, round, 2), sort->count);
    ir_value to = ir_add(f, ir_sub(f, sort->count, from), row);
    from = ir_add(f, from, row);

    ir_value within = ir_binary(f, OP_AND, at, gpu_plus(f, width, -1));
    ir_value own = ir_sub(f, at, within), other = ir_binary(f, OP_XOR, own, width);
    ir_value length = ir_min(f, ir_sub(f, sort->view.extents[axis], other), width);
    ir_value key = ir_read(f, sort->keys, ir_add(f, from, at));
    ir_value other_keys = ir_offset(f, sort->keys, ir_add(f, from, other));
    ir_value before = count_before(f, other_keys, length, round, key, ir_less(f, other, own));
    to = ir_add(f, to, ir_add(f, ir_add(f, within, before), ir_min(f, own, other)));
    ir_write(f, sort->keys, to, key);
    ir_write(f, sort->positions, to, ir_read(f, sort->positions, ir_add(f, from, at)));
}

bool gpu_sort(gpu_builder *b, const kernel_stage *stage) {
    sorting sort;
    int axis = stage->outer_count;
    if (!begin_sorting(&sort, b, stage)) return false;
    ir_value key = point_value(&sort.point, stage->values[sort.id].operands[0]);
    ir_write(b->f, sort.keys, sort.index, arithmetic_cast(b->f, &b->target, key, sort.dtype));
    ir_write(b->f, sort.positions, sort.index, sort.point.positions[axis]);
    if (!end_sorting(b) || !begin_sorting(&sort, b, stage)) return false;

    /* A magnitude is a power of four, so the rounds are even and end in the copy that they began in. */
    b->shape->rounds = __builtin_ctzll((uint64_t)stage_volume(stage, axis_bit(axis)));
    merge(&sort, axis);
    if (!end_sorting(b) || !begin_sorting(&sort, b, stage)) return false;

    point_substitute(&sort.point, sort.id, ir_read(b->f, sort.positions, sort.index), NULL);
    point_store_all(&sort.point);
    return end_sorting(b);
}
