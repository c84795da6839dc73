/* Maps and scatters: stages whose threads need nothing of each other. */
#include "backends/codegen/gpu/stages.h"

/* A map with fewer elements cannot fill a GPU, and one that costs more for each is not waiting for memory. Neither
 * gains from vectors, which multiply its code. */
#define FEWEST_FOR_VECTORS 1024
#define MOST_COST_FOR_VECTORS 400

#define SECTOR_BYTES 32
#define SCATTER_THREADS_WANTED 65536
#define MOST_PARTITIONS 256

static int cost_of(const kernel_stage *stage) {
    int cost = 0;
    for (value_id id = 0; id < stage->value_count; id++) {
        const kernel_value *v = &stage->values[id];
        if (v->kind == VALUE_OP && v->axes) cost += op_table[v->op].cost * (v->dtype == TY_F64 ? 4 : 1);
    }
    return cost;
}

static span span_of_stores(const site *s) {
    grain g = grain_of_stores(s->stage, s->free);
    if (stage_volume(s->stage, outer_axes(s->stage)) < FEWEST_FOR_VECTORS || cost_of(s->stage) > MOST_COST_FOR_VECTORS)
        g.lanes = 1;
    return span_along(s, outer_axes(s->stage), g);
}

static void store_if(const point *p, ir_value condition) {
    ir_if(p->f, condition);
    point_store_all(p);
    ir_end(p->f);
}

/* Tile number `tile` is a vector for each of the crew's threads. */
static void map_tile(const site *s, span over, gpu_team crew, ir_value tile) {
    ir_function *f = s->f;
    point p = s->point;
    ir_value vector = ir_add(f, gpu_times(f, tile, crew.size), gpu_rank(s->builder, crew));
    store_if(&p, ir_both(f, s->present, span_enter(s, &p, over, gpu_times(f, vector, over.padding), over.padding)));
}

static ir_value tile_count(const site *s, span over, gpu_team crew) {
    return gpu_tiles(s->f, span_size(s, over), (int64_t)crew.size * over.padding);
}

void gpu_map_by_crew(const site *s, gpu_team crew) {
    span over = span_of_stores(s);
    map_tile(s, over, crew, ir_repeat(s->f, tile_count(s, over, crew)));
    ir_end(s->f);
}

/* Loads are dense along one axis and stores along another. A warp takes a patch that is a whole sector wide both ways,
 * so no byte is fetched in vain and nothing need go through shared memory. */
static void transpose(const site *s, span stored, grain loaded) {
    enum { TILE_DOWN = 32, TILE_ACROSS = GPU_BLOCK_THREADS / TILE_DOWN };
    gpu_builder *b = s->builder;
    ir_function *f = s->f;
    span across = {axis_bit(stored.fastest), stored.fastest, stored.padding};
    span down = {axis_bit(loaded.axis), loaded.axis, 1};
    span others = span_along(s, stored.axes & ~across.axes & ~down.axes, loaded);
    ir_value tiles_across = gpu_tiles(f, span_size(s, across), (int64_t)TILE_ACROSS * across.padding);
    ir_value tiles_down = gpu_tiles(f, span_size(s, down), TILE_DOWN);
    ir_value block = gpu_grid(b, ir_mul(f, ir_mul(f, tiles_across, tiles_down), span_size(s, others)));

    int run = gpu_clamp(SECTOR_BYTES / loaded.element_bytes, 1, GPU_WARP / 2);
    ir_value column = gpu_times(f, gpu_peel(f, &block, tiles_across), TILE_ACROSS);
    column = ir_add(f, column, gpu_rank(b, (gpu_team){TILE_ACROSS, run}));
    ir_value row = gpu_times(f, gpu_peel(f, &block, tiles_down), TILE_DOWN);
    row = ir_add(f, row, gpu_times(f, gpu_rank(b, (gpu_team){TILE_DOWN / run, run * TILE_ACROSS}), run));
    row = ir_add(f, row, gpu_rank(b, (gpu_team){run, 1}));

    point p = s->point;
    span_enter(s, &p, others, block, 1);
    ir_value exists = span_enter(s, &p, down, row, 1);
    store_if(&p, ir_both(f, exists, span_enter(s, &p, across, gpu_times(f, column, across.padding), across.padding)));
}

bool gpu_map(gpu_builder *b, const kernel_stage *stage) {
    site s;
    if (!gpu_begin_stage(b, &s, stage, "map", GPU_BLOCK_THREADS)) return false;
    span over = span_of_stores(&s);
    gpu_team block = {GPU_BLOCK_THREADS, 1};
    bool *large = ARENA_NEW(&b->f->memory, bool, stage->value_count);
    if (!large) return false;
    for (value_id id = 0; id < stage->value_count; id++) {
        const kernel_value *v = &stage->values[id];
        large[id] = v->kind == VALUE_LOAD && v->axes & axis_bit(over.fastest) &&
                    !access_is_dense(stage, &v->access, over.fastest);
    }
    grain loaded = grain_of_loads(stage, large, over.axes);
    if (loaded.lanes > 1 && over.padding > 1)
        transpose(&s, over, loaded);
    else
        map_tile(&s, over, block, gpu_grid(b, tile_count(&s, over, block)));
    return gpu_end(b);
}

/* Which of `count` partitions the point's destination is in. It mixes the part of the address that the inner axes
 * move, so the threads of a warp, which differ in their outer positions, mostly agree. */
static ir_value partition_of(const site *s, const point *p, int count) {
    ir_function *f = s->f;
    if (count == 1) return ir_int(f, 0);
    const kernel_access *access = &s->stage->stores[0].access;
    ir_value offset = ir_int(f, 0);
    for (int i = 0; i < access->term_count; i++) {
        kernel_term term = access->terms[i];
        if (!(s->stage->values[term.index].axes & inner_axes(s->stage))) continue;
        ir_value index = point_value(p, term.index);
        offset = ir_add(f, offset, ir_mul(f, index, point_value(p, term.stride)));
    }
    ir_value mixed = ir_with_int(f, OP_MUL, ir_cast(f, offset, TY_U32), 0x9e3779b1);
    return ir_cast(f, ir_with_int(f, OP_SHR, mixed, 32 - __builtin_ctz((unsigned)count)), TY_I64);
}

/* Stores to one element must be made in order, so one thread makes them. Where outer positions are too few to fill the
 * GPU, several threads go through each one's stores, and each makes those to its own partition of the destination. */
bool gpu_scatter(gpu_builder *b, const kernel_stage *stage) {
    site s;
    if (!gpu_begin_stage(b, &s, stage, "scatter", GPU_BLOCK_THREADS)) return false;
    ir_function *f = b->f;
    grain g = grain_of_stores(stage, outer_axes(stage));
    span outer = span_along(&s, outer_axes(stage), (grain){g.axis, 1, g.element_bytes});
    span inner = span_along(&s, inner_axes(stage), (grain){NO_AXIS, 1, 1});
    int64_t wanted = lesser(SCATTER_THREADS_WANTED / span_volume(&s, outer), span_volume(&s, inner) / 16);
    int partitions = gpu_clamp(wanted, 1, MOST_PARTITIONS);

    ir_value block = gpu_grid(b, gpu_tiles(f, gpu_times(f, span_size(&s, outer), partitions), GPU_BLOCK_THREADS));
    ir_value partition = ir_add(f, gpu_times(f, block, GPU_BLOCK_THREADS), b->thread);
    point p = s.point;
    span_enter(&s, &p, outer, gpu_peel(f, &partition, span_size(&s, outer)), 1);
    ir_if(f, ir_with_int(f, OP_LT, partition, partitions));
    span_enter(&s, &p, inner, ir_repeat(f, span_size(&s, inner)), 1);
    store_if(&p, ir_equal(f, partition_of(&s, &p, partitions), partition));
    ir_end(f);
    ir_end(f);
    return gpu_end(b);
}
