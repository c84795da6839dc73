/* The schedule `rows`: a kernel of several stages in one pass. A thread group takes each row through all the stages.
 * The scratches are in shared memory if they fit. Otherwise they are in the workspace, and a grid of bounded size loops
 * over the rows. */
#include "backends/codegen/gpu/schedules.h"

typedef struct row_groups {
    thread_group group;    /* the threads of one row */
    thread_group rows;     /* a thread's rank in this is its row in the block */
    vector_axis row_order; /* the row axis that neighbouring threads follow, if they take different rows */
} row_groups;

static row_groups form_groups(const gpu_order *order, const kernel *k) {
    const struct gpu_rows_order *t = &order->rows;
    axis_set rows = axes_below(k->row_axes);
    const kernel_stage *longest = &k->stages[0];
    for (int i = 1; i < k->stage_count; i++)
        if (stage_volume(&k->stages[i], ~rows) > stage_volume(longest, ~rows)) longest = &k->stages[i];
    int64_t length = stage_volume(longest, ~rows), count = stage_volume(longest, rows);
    int64_t wanted = greater(length / t->elements, lesser(t->threads / count, length / t->min_elements));

    /* Where it is rows that lie side by side in memory, neighbouring threads take different rows. */
    int block = order->block_threads;
    vector_axis along = vector_axis_of_loads(order, longest, NULL, axes_below(longest->axis_count));
    if (rows & axis_bit(along.axis) && along.lanes > 1) {
        int size = gpu_clamp(wanted, 1, block / t->interleaved_rows);
        return (row_groups){{size, block / size}, {block / size, 1}, {along.axis, 1, 1}};
    }
    int size = gpu_clamp(wanted, 1, wanted > t->large_demand ? t->large_group : block);
    return (row_groups){{size, 1}, {gpu_clamp(block / size, 1, block), size}, NO_VECTORS};
}

static int64_t padded_elements(const kernel_scratch *scratch) {
    int64_t lanes = GPU_VECTOR_BYTES / (int64_t)dtype_size(scratch->dtype);
    return scratch->row_elements <= 1 ? 1 : (scratch->row_elements + lanes - 1) / lanes * lanes;
}

/* Gives the number of blocks. A scratch of one element a row stays in shared memory even if the others do not fit. */
static ir_value lay_out_scratches(gpu_builder *b, const row_groups *c, ir_value tiles) {
    const kernel *k = b->kernel;
    ir_function *f = b->f;
    double bytes = 0;
    for (int i = 0; i < k->scratch_count; i++)
        bytes += (double)padded_elements(&k->scratches[i]) * (double)dtype_size(k->scratches[i].dtype) * c->rows.size;
    const struct gpu_rows_tuning *t = &b->tuning->rows;
    bool fits = bytes <= t->shared_bytes;
    ir_note(f, "rows: %d in a block, %d threads each, scratch in %s", c->rows.size, c->group.size,
            fits ? "shared memory" : "the workspace");
    ir_value blocks =
        fits ? tiles : ir_with_int(f, OP_MIN, tiles, (int64_t)t->blocks_per_processor * b->device->processors);
    ir_value block = gpu_grid(b, blocks), row = group_rank(b, c->rows);
    bool interleaved = c->row_order.axis != NO_AXIS;
    for (int i = 0; i < k->scratch_count; i++) {
        ty_dtype dtype = k->scratches[i].dtype;
        int64_t each = padded_elements(&k->scratches[i]);
        ir_value all = gpu_times(f, ir_int(f, each), c->rows.size), base;
        if (fits || (each == 1 && b->shared_used < t->shared_bytes / 2))
            base = gpu_shared(b, dtype, each * c->rows.size);
        else
            base = ir_offset(f, gpu_workspace(b, dtype, ir_mul(f, blocks, all)), ir_mul(f, block, all));
        b->scratches[i].rows.base = ir_offset(f, base, gpu_times(f, row, interleaved ? 1 : each));
        b->scratches[i].stride = ir_int(f, interleaved ? c->rows.size : 1);
    }
    return blocks;
}

bool gpu_rows(gpu_builder *b) {
    const kernel *k = b->kernel;
    row_groups c = form_groups(b->order, k);
    thread_view first, tv;
    if (!gpu_begin(b, "rows", c.group.size * c.rows.size) || !thread_view_start(&first, b, &k->stages[0])) return false;
    ir_function *f = b->f;
    flat_axes rows = flatten_axes(&first, axes_below(k->row_axes), c.row_order);
    ir_value tiles = gpu_tiles(f, flat_size(&first, rows), c.rows.size), blocks = lay_out_scratches(b, &c, tiles);
    bool repeats = blocks != tiles;
    ir_value tile = repeats ? ir_loop(f, gpu_grid(b, blocks), tiles, blocks) : gpu_grid(b, blocks);
    ir_value row = ir_add(f, gpu_times(f, tile, c.rows.size), group_rank(b, c.rows));
    ir_value present = flat_enter(&first, &first.point, rows, row, 1);

    for (int i = 0; i < k->stage_count; i++) {
        if (!thread_view_start(&tv, b, &k->stages[i])) return false;
        tv.present = present;
        for (int axis = 0; axis < k->row_axes; axis++) thread_view_fix(&tv, axis, first.point.positions[axis]);
        if (tv.stage->kind == STAGE_MAP)
            gpu_map_in_group(&tv, c.group);
        else if (!gpu_reduce_in_group(&tv, c.group))
            return false;
        if (c.group.size > 1 && (repeats || i + 1 < k->stage_count)) ir_barrier(f);
    }
    if (repeats) ir_end(f);
    return gpu_end(b);
}
