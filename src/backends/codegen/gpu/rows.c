/* A kernel of several stages in one pass. A crew takes each row through all the stages, with the values between them in
 * shared memory, or where that is too small in a part of the workspace that its block uses again for later rows. */
#include "backends/codegen/gpu/schedules.h"

/* Enough to leave room for several blocks on a multiprocessor. */
#define MOST_SCRATCH_BYTES (32 * 1024)
#define BLOCKS_FOR_EACH_PROCESSOR 4
#define ELEMENTS_FOR_EACH_THREAD 16
#define THREADS_WANTED (1 << 16)
#define LARGEST_GROUP 512

typedef struct row_groups {
    thread_group group, rows;
    vector_axis row_order;
} row_groups;

static row_groups form_groups(const kernel *k) {
    axis_set rows = axes_below(k->row_axes);
    const kernel_stage *longest = &k->stages[0];
    for (int i = 1; i < k->stage_count; i++)
        if (stage_volume(&k->stages[i], ~rows) > stage_volume(longest, ~rows)) longest = &k->stages[i];
    int64_t work = stage_volume(longest, ~rows), count = stage_volume(longest, rows);
    int64_t size = greater(work / ELEMENTS_FOR_EACH_THREAD, lesser(THREADS_WANTED / count, work / 4));

    /* Where it is rows that lie side by side in memory, neighbouring threads take different rows. */
    vector_axis along = vector_axis_of_loads(longest, NULL, axes_below(longest->axis_count));
    if (rows & axis_bit(along.axis) && along.lanes > 1) {
        int group = gpu_clamp(size, 1, GPU_BLOCK_THREADS / 16);
        return (row_groups){{group, GPU_BLOCK_THREADS / group}, {GPU_BLOCK_THREADS / group, 1}, {along.axis, 1, 1}};
    }
    int group = gpu_clamp(size, 1, size > 4 * LARGEST_GROUP ? LARGEST_GROUP : GPU_BLOCK_THREADS);
    return (row_groups){
        {group, 1}, {gpu_clamp(GPU_BLOCK_THREADS / group, 1, GPU_BLOCK_THREADS), group}, {NO_AXIS, 1, 1}};
}

static int64_t padded_elements(const kernel_scratch *scratch) {
    int64_t lanes = GPU_VECTOR_BYTES / (int64_t)dtype_size(scratch->dtype);
    return scratch->row_elements <= 1 ? 1 : (scratch->row_elements + lanes - 1) / lanes * lanes;
}

/* The scratches go in shared memory if there is room. Gives the number of blocks. */
static ir_value lay_out_scratches(gpu_builder *b, const row_groups *c, ir_value tiles) {
    const kernel *k = b->kernel;
    ir_function *f = b->f;
    double bytes = 0;
    for (int i = 0; i < k->scratch_count; i++)
        bytes += (double)padded_elements(&k->scratches[i]) * (double)dtype_size(k->scratches[i].dtype) * c->rows.size;
    bool fits = bytes <= MOST_SCRATCH_BYTES;
    ir_value blocks =
        fits ? tiles : ir_with_int(f, OP_MIN, tiles, (int64_t)BLOCKS_FOR_EACH_PROCESSOR * b->device->processors);
    ir_value block = gpu_grid(b, blocks), row = group_rank(b, c->rows);
    bool interleaved = c->row_order.axis != NO_AXIS;
    for (int i = 0; i < k->scratch_count; i++) {
        ty_dtype dtype = k->scratches[i].dtype;
        int64_t each = padded_elements(&k->scratches[i]);
        ir_value all = gpu_times(f, ir_int(f, each), c->rows.size), base;
        if (fits || (each == 1 && b->shared_used < MOST_SCRATCH_BYTES / 2))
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
    row_groups c = form_groups(k);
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
