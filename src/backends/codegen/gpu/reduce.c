/* The schedule `reduce`, over a grid or within a thread group. */
#include "backends/codegen/gpu/schedules.h"
#include "backends/codegen/gpu/split_k.h"

static void reduce_tile(const reduction *r, ir_value tile) {
    point p;
    ir_value exists = reduction_enter_tile(r, &p, tile);
    reduction_store(r, p, exists, reduction_of_split(r, &p, exists, ir_int(p.f, 0)));
}

bool gpu_reduce_in_group(const thread_view *tv, thread_group within) {
    reduction r;
    if (!reduction_plan(&r, tv, &within)) return false;
    reduce_tile(&r, ir_repeat(tv->f, reduction_tiles(&r)));
    ir_end(tv->f);
    return true;
}

bool gpu_reduce(gpu_builder *b, const kernel_stage *stage) {
    thread_view tv;
    reduction r;
    if (!gpu_begin_stage(b, &tv, stage, "reduce", b->order->block_threads) || !reduction_plan(&r, &tv, NULL))
        return false;
    if (r.splits > 1) return split_k_partial_pass(&r) && split_k_combine_pass(b, stage, r.splits);
    reduce_tile(&r, gpu_grid(b, reduction_tiles(&r)));
    return gpu_end(b);
}
