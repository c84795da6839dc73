/* The schedule `map`, over a grid or within a thread group. */
#include "backends/codegen/gpu/schedules.h"

#define SECTOR_BYTES 32

/* Of the ops whose values vary, or else of those that are the same at every position. */
static int cost_of(const gpu_tuning *t, const kernel_stage *stage, bool varying) {
    int cost = 0;
    for (value_id id = 0; id < stage->value_count; id++) {
        const kernel_value *v = &stage->values[id];
        if (v->kind == VALUE_OP && (v->axes != 0) == varying)
            cost += op_table[v->op].cost * (v->dtype == TY_F64 ? t->map.f64_cost : 1);
    }
    return cost;
}

static flat_axes axes_of_stores(const thread_view *tv) {
    const gpu_tuning *t = tv->builder->tuning;
    vector_axis along = vector_axis_of_stores(t->order, tv->stage, tv->free);
    if (stage_volume(tv->stage, outer_axes(tv->stage)) < t->map.vector_elements ||
        cost_of(t, tv->stage, true) > t->map.vector_cost)
        along.lanes = 1;
    return flatten_axes(tv, outer_axes(tv->stage), along);
}

static void store_if(const point *p, ir_value condition) {
    ir_if(p->f, condition);
    point_store_all(p);
    ir_end(p->f);
}

/* A tile has one vector for each of the group's threads. */
static void map_tile(const thread_view *tv, flat_axes over, thread_group group, ir_value tile) {
    ir_function *f = tv->f;
    ir_note(f, "map: %d threads, %d lanes", group.size, over.padding);
    point p = tv->point;
    ir_value vector = ir_add(f, gpu_times(f, tile, group.size), group_rank(tv->builder, group));
    store_if(&p, ir_both(f, tv->present, flat_enter(tv, &p, over, gpu_times(f, vector, over.padding), over.padding)));
}

static ir_value tile_count(const thread_view *tv, flat_axes over, thread_group group) {
    return gpu_tiles(tv->f, flat_size(tv, over), (int64_t)group.size * over.padding);
}

void gpu_map_in_group(const thread_view *tv, thread_group group) {
    flat_axes over = axes_of_stores(tv);
    map_tile(tv, over, group, ir_repeat(tv->f, tile_count(tv, over, group)));
    ir_end(tv->f);
}

/* A thread takes several vectors if it must first work out costly scalars, as far as the GPU stays full. */
static void map_over_grid(thread_view *tv, flat_axes over) {
    gpu_builder *b = tv->builder;
    ir_function *f = tv->f;
    const struct gpu_map_tuning *t = &b->tuning->map;
    thread_group block = {b->order->block_threads, 1};
    ir_value tiles = tile_count(tv, over, block);
    int64_t full = (int64_t)t->blocks_per_processor * b->device->processors;
    if (cost_of(b->tuning, tv->stage, false) <= t->scalar_cost || ir_highest(f, tiles) <= full) {
        map_tile(tv, over, block, gpu_grid(b, tiles));
        return;
    }
    ir_value blocks = ir_with_int(f, OP_MIN, tiles, full), first = gpu_grid(b, blocks);
    point_load_scalars(&tv->point);
    map_tile(tv, over, block, ir_loop(f, first, tiles, ir_int(f, full)));
    ir_end(f);
}

/* Loads are dense along one axis and stores along another. A warp takes a patch that is a whole sector wide both ways,
 * so no byte is fetched in vain and nothing need go through shared memory. */
static void transpose(const thread_view *tv, flat_axes stored, vector_axis loaded) {
    gpu_builder *b = tv->builder;
    int rows = b->tuning->map.transpose_rows, columns = b->shape->threads / rows;
    ir_function *f = tv->f;
    ir_note(f, "transpose: patches of %d along i%d by %d vectors of %d along i%d", rows, loaded.axis, columns,
            stored.padding, stored.fastest);
    flat_axes across = {axis_bit(stored.fastest), stored.fastest, stored.padding};
    flat_axes down = {axis_bit(loaded.axis), loaded.axis, 1};
    flat_axes others = flatten_axes(tv, stored.axes & ~across.axes & ~down.axes, loaded);
    ir_value tiles_across = gpu_tiles(f, flat_size(tv, across), (int64_t)columns * across.padding);
    ir_value tiles_down = gpu_tiles(f, flat_size(tv, down), rows);
    ir_value block = gpu_grid(b, ir_mul(f, ir_mul(f, tiles_across, tiles_down), flat_size(tv, others)));

    int run = gpu_clamp(SECTOR_BYTES / loaded.element_bytes, 1, GPU_WARP / 2);
    ir_value column = gpu_times(f, gpu_peel(f, &block, tiles_across), columns);
    column = ir_add(f, column, group_rank(b, (thread_group){columns, run}));
    ir_value row = gpu_times(f, gpu_peel(f, &block, tiles_down), rows);
    row = ir_add(f, row, gpu_times(f, group_rank(b, (thread_group){rows / run, run * columns}), run));
    row = ir_add(f, row, group_rank(b, (thread_group){run, 1}));

    point p = tv->point;
    flat_enter(tv, &p, others, block, 1);
    ir_value exists = flat_enter(tv, &p, down, row, 1);
    store_if(&p, ir_both(f, exists, flat_enter(tv, &p, across, gpu_times(f, column, across.padding), across.padding)));
}

bool gpu_map(gpu_builder *b, const kernel_stage *stage) {
    thread_view tv;
    if (!gpu_begin_stage(b, &tv, stage, "map", b->order->block_threads)) return false;
    flat_axes over = axes_of_stores(&tv);
    bool *strided = ARENA_NEW(&b->f->memory, bool, stage->value_count);
    if (!strided) return false;
    for (value_id id = 0; id < stage->value_count; id++) {
        const kernel_value *v = &stage->values[id];
        strided[id] = v->kind == VALUE_LOAD && v->axes & axis_bit(over.fastest) &&
                      !access_is_dense(stage, &v->access, over.fastest);
    }
    vector_axis loaded = vector_axis_of_loads(b->order, stage, strided, over.axes);
    if (loaded.lanes > 1 && over.padding > 1)
        transpose(&tv, over, loaded);
    else
        map_over_grid(&tv, over);
    return gpu_end(b);
}
