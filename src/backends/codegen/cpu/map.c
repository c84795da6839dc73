/* A map has its vectors along one axis, `along`. An input that is contiguous along another axis is not gathered, but
 * transposed a block at a time, so that whole cache lines are both read and written:
 *
 *     for each block of block_depth x block_width
 *         for each square of lanes x lanes: load it along the other axis, transpose it, and store it in a buffer
 *         for each row of the block: the map itself, with that input read from the buffer */
#include "backends/codegen/cpu/map.h"

#include "backends/codegen/cpu/border.h"
#include "backends/codegen/cpu/coalesce.h"
#include "backends/codegen/cpu/fission.h"
#include "backends/codegen/cpu/prefetch.h"
#include "backends/codegen/cpu/transpose.h"

/* Further inputs are gathered. */
#define MAX_TRANSPOSED 4

/* The inputs that are transposed, which are all contiguous along `axis`. */
typedef struct transposed_inputs {
    int axis, count;
    value_id ids[MAX_TRANSPOSED];
} transposed_inputs;

static stride_sets strides_of_view(const point *p, const view *v) {
    stride_sets address = {0};
    for (int axis = 0; axis < p->stage->axis_count; axis++) {
        if (v->strides[axis]) address.varies |= axis_bit(axis);
        if (ir_is(p->f, v->strides[axis], 1)) address.unit |= axis_bit(axis);
    }
    return address;
}

/* Those of a load, or of a substitute that is in memory. Any other value has none. */
static stride_sets strides_in_memory(const analysis *s, const point *p, value_id id) {
    if (point_memory(p, id)) return strides_of_view(p, point_memory(p, id));
    const kernel_value *v = &s->stage->values[id];
    return v->kind == VALUE_LOAD ? analysis_access(s, &v->access) : (stride_sets){0};
}

static transposed_inputs find_transposition(const lowering *l, const point *p, const axis_list *axes, value_id root) {
    const analysis *s = l->analysis;
    transposed_inputs t = {.axis = NO_AXIS};
    int along = axes_last(axes);
    if (analysis_lanes(s, along) < TRANSPOSE_MIN_LANES || s->size[along] < TRANSPOSE_MIN_LANES) return t;
    analysis_mark(s, root);
    for (value_id id = 0; id < s->stage->value_count && t.count < MAX_TRANSPOSED; id++) {
        stride_sets address = s->marks[id] ? strides_in_memory(s, p, id) : (stride_sets){0};
        if (!(address.varies & ~address.unit & axis_bit(along))) continue;
        for (int i = 0; t.axis == NO_AXIS && i < axes->count; i++) {
            int axis = axes->at[i];
            if (address.unit & axis_bit(axis) && s->size[axis] > l->speed->map.short_axis) t.axis = axis;
        }
        if (address.unit & axis_bit(t.axis)) t.ids[t.count++] = id;
    }
    return t;
}

/* The position of row i of a square. At the region's edge, a missing row repeats the last, unless memory has spares. */
static ir_value row_of(ir_function *f, const region *square, int axis, int i, const view *memory) {
    ir_value last = ir_with_int(f, OP_SUB, square->count[axis], 1);
    bool has_spares = memory && memory->has_spare_rows;
    return ir_add(f, square->first[axis], has_spares ? ir_int(f, i) : ir_with_int(f, OP_MIN, last, i));
}

/* The reader has its vectors along the input's contiguous axis. The rows are stored last first, so that a real row
 * overwrites the missing ones that share its place. */
static void transpose_square(const lowering *l, point reader, const region *square, int along, value_id id,
                             const view *into) {
    ir_function *f = reader.f;
    int lanes = reader.lanes, contiguous = reader.vector_axis;
    const view *from = point_memory(&reader, id);
    ir_value rows[IR_MAX_LANES];
    point writer = reader;
    for (int i = 0; i < lanes; i++) {
        reader.positions[along] = row_of(f, square, along, i, from);
        rows[i] = ir_splat(f, point_value(&reader, id), lanes);
    }
    if (lanes > l->speed->map.unrolled_transpose)
        transpose_in_loop(f, rows, lanes);
    else
        transpose_unrolled(f, rows, lanes);
    writer.vector_axis = along;
    for (int i = lanes - 1; i >= 0; i--) {
        writer.positions[contiguous] = row_of(f, square, contiguous, i, into);
        view_store(&writer, into, rows[i]);
    }
}

/* Opens a loop over the axis in steps, and narrows the region to one step. Gives the step's length, or IR_NONE if every
 * step is whole. */
static ir_value step_along(point *p, region *r, int axis, int64_t step) {
    ir_function *f = p->f;
    ir_value count = r->count[axis], offset = ir_loop(f, ir_int(f, 0), count, ir_int(f, step));
    bool whole = ir_is(f, ir_with_int(f, OP_REM, count, step), 0);
    p->positions[axis] = r->first[axis] = ir_add(f, r->first[axis], offset);
    r->count[axis] = ir_int(f, step);
    if (!whole) r->count[axis] = region_positive(f, ir_min(f, ir_sub(f, count, offset), r->count[axis]));
    return whole ? IR_NONE : r->count[axis];
}

/* Input i goes to into[i]. */
static void transpose_region(const lowering *l, point p, region square, int along, const transposed_inputs *t,
                             const view *into) {
    p.vector_axis = t->axis;
    p.lanes = analysis_lanes(l->analysis, along);
    ir_note(p.f, "transpose %d x %d squares from i%d to i%d", p.lanes, p.lanes, t->axis, along);
    step_along(&p, &square, along, p.lanes);
    p.active = step_along(&p, &square, t->axis, p.lanes);
    for (int i = 0; i < t->count; i++) transpose_square(l, p, &square, along, t->ids[i], &into[i]);
    ir_end(p.f);
    ir_end(p.f);
}

static void do_task(const point *p, const map_task *task) {
    if (task->root != STORES)
        view_store(p, task->into, point_value(p, task->root));
    else if (task->non_temporal)
        point_store_all_non_temporal(p, task->non_temporal);
    else
        point_store_all(p);
}

/* The two innermost loops: `down` the rows, which may be NO_AXIS, and `along` each. */
static void map_rows(const lowering *l, point p, region r, int down, int along, const map_task *task) {
    axis_list rows = axes_in(axis_bit(down)), row = axes_in(axis_bit(along));
    bool is_busy = task->root == STORES && analysis_work(l->analysis, STORES) > l->speed->map.paired_work;
    int lanes = is_busy ? lowering_paired_lanes(l, along) : analysis_lanes(l->analysis, along);
    ir_note(p.f, "map with %d lanes along %s%s", lanes, axes_name(&row).text,
            task->non_temporal ? ", and non-temporal stores" : "");
    border_provide(l, &p, &r, task->root, along);
    region_enter(&p, &r, &rows);
    fission loops;
    bool is_cut = fission_plan(&loops, l, along, task->root);
    if (is_cut) {
        step_along(&p, &r, along, loops.run);
        fission_run(&loops, l, &p, &r, task->root);
    }
    for (sweep v = sweep_start(&p, &r, along, lanes, 1); sweep_next(&v);) {
        if (task->prefetches_rows && down != NO_AXIS) prefetch_rows(l, p, task->root, down);
        do_task(&p, task);
    }
    if (is_cut) ir_end(p.f);
    region_leave(&p, &rows);
}

static int64_t block_width(const lowering *l) { return rounded_up(l->speed->map.block_width, IR_MAX_LANES); }

static void map_transposed(const lowering *l, point p, region block, int along, const transposed_inputs *t,
                           map_task task) {
    ir_function *f = p.f;
    /* Rows are not written in order here. Where they lie end to end, a tail's spare lanes would overwrite the next. */
    view exact;
    bool has_tail = !ir_is(f, ir_with_int(f, OP_REM, block.count[along], analysis_lanes(l->analysis, along)), 0);
    if (has_tail && task.end_to_end & axis_bit(t->axis)) {
        exact = *task.into;
        exact.has_spare_lanes = false;
        task.into = &exact;
    }
    /* Packing a plain load needs no buffer. */
    if (task.root == t->ids[0] && task.into->has_spare_lanes) {
        transpose_region(l, p, block, along, t, task.into);
        return;
    }
    int64_t depth = rounded_up(l->speed->map.block_depth, IR_MAX_LANES), width = block_width(l);
    step_along(&p, &block, t->axis, depth);
    step_along(&p, &block, along, width);
    view buffers[MAX_TRANSPOSED];
    axis_list rows = axes_in(axis_bit(t->axis)), columns = axes_in(axis_bit(along));
    for (int i = 0; i < t->count; i++) {
        buffers[i] = (view){.base = ir_array(f, p.stage->values[t->ids[i]].dtype, depth * width)};
        buffers[i].has_spare_lanes = buffers[i].has_spare_rows = true;
        region_lay_out(f, &block, &columns, ir_int(f, 1), &buffers[i]);
        region_lay_out(f, &block, &rows, ir_int(f, width), &buffers[i]);
    }
    transpose_region(l, p, block, along, t, buffers);
    for (int i = 0; i < t->count; i++) point_substitute(&p, t->ids[i], IR_NONE, &buffers[i]);
    map_rows(l, p, block, t->axis, along, &task);
    ir_end(f);
    ir_end(f);
}

void map_region(const lowering *l, point p, const region *r, const axis_list *axes, map_task task) {
    analysis s = *l->analysis;
    region box = *r;
    axis_list loops = *axes, others = {0};
    coalesce_axes(&s, &p, &box, &loops, task.root, task.into);
    lowering coalesced = *l;
    coalesced.analysis = &s;

    int along = axes_last(&loops);
    transposed_inputs t = find_transposition(&coalesced, &p, &loops, task.root);
    int down = t.count > 0 || loops.count < 2 ? t.axis : loops.at[loops.count - 2];
    for (int i = 0; i < loops.count - 1; i++)
        if (loops.at[i] != down) others.at[others.count++] = loops.at[i];
    region_enter(&p, &box, &others);
    if (t.count > 0)
        map_transposed(&coalesced, p, box, along, &t, task);
    else
        map_rows(&coalesced, p, box, down, along, &task);
    region_leave(&p, &others);
}

/* IR_NONE if it is not likely to. A dynamic size is only a guess, so the launch has the last word. */
static ir_value has_huge_output(const lowering *l, const point *p) {
    const analysis *s = l->analysis;
    int64_t huge = l->speed->map.non_temporal_bytes;
    for (const kernel_store *store = s->stage->stores; store < s->stage->stores + s->stage->store_count; store++) {
        if (lowering_footprint(l, &store->access) < huge) continue;
        region whole = region_whole(p);
        axis_list axes = axes_in(s->outer);
        int64_t elements = huge / (int64_t)dtype_size(l->kernel->arguments[store->access.number].dtype);
        return ir_binary(p->f, OP_LE, ir_int(p->f, elements), region_volume(p->f, &whole, &axes));
    }
    return IR_NONE;
}

/* Opens the loop over the work items, and gives an item's tile. If the map transposes, the tile extends along both of
 * the axes, and otherwise it is a run of the output. */
static region loop_over_tiles(lowering *l, point *p, const region *r, const axis_list *axes) {
    const analysis *s = l->analysis;
    const map_tuning *t = &l->speed->map;
    int read = find_transposition(l, p, axes, STORES).axis, along = axes_last(axes);
    if (read == NO_AXIS)
        return lowering_tiles(l, p, r, axes, l->speed->threads.item_work / analysis_work(s, STORES) + IR_MAX_LANES);
    int64_t depth = rounded_up(lesser(s->size[read], t->tile_depth), s->lanes);
    int64_t width = rounded_up(greater(t->tile_volume / depth, 1), block_width(l));
    axis_list first = axes_in(axis_bit(read)), rest = axes_ending_with(s->outer & ~axis_bit(read), along);
    tiling tiles = tiling_start(l->f);
    tiling_fit(l->f, &tiles, r, &first, depth, s->lanes);
    tiling_fit(l->f, &tiles, r, &rest, width, IR_MAX_LANES);
    return tiling_tile(l->f, &tiles, r, lowering_items(l, p, tiles.count, s->outer));
}

void lower_map(lowering *l, point *p, const region *r) {
    const analysis *s = l->analysis;
    axis_list axes = analysis_order(s, STORES, s->outer);
    region tile = *r;
    if (lowering_is_parallel(l))
        tile = loop_over_tiles(l, p, r, &axes);
    else
        lowering_items(l, p, ir_int(l->f, 1), s->outer);
    prefetch_map(l, p);
    map_task task = {.root = STORES, .non_temporal = has_huge_output(l, p)};
    l->needs_fence |= task.non_temporal != IR_NONE;
    map_region(l, *p, &tile, &axes, task);
    ir_end(l->f);
}
