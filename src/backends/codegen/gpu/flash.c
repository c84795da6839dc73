/* The schedule `flash`: flash attention, forward and backward, for any kernel of rows that columns.h accepts.
 *
 *     for each tile of rows, one to a block:
 *         for each chunk of columns that the masks do not hide:
 *             the producers fill the chunk's scratches, in shared memory
 *             the reducers add the chunk to their accumulators, in registers
 *         the reducers run their epilogues
 *
 * A GEMM is tiled over the whole block. Any other stage has a small thread group for each row. */
#include "backends/codegen/gpu/columns.h"
#include "backends/codegen/gpu/gemm.h"
#include "backends/codegen/gpu/schedules.h"

#include <math.h>

/* Added to a chunk's rows in shared memory: two rows' worth of a group's vectors then cover all the banks. */
#define ROW_PADDING 16

typedef struct flash_stage {
    thread_view view;
    bool is_gemm;
    gemm_shape shape;
    block_gemm gemm;
    reduction reduction;
    partial accumulator;
} flash_stage;

typedef struct flash {
    gpu_builder *builder;
    const struct gpu_flash_order *order;
    columns columns;
    flash_stage stages[KERNEL_MAX_STAGES];
    int row_axis, rows;
    thread_group group;
    bool tf32;
    ir_value first_row, first_column;
    ir_value *scratches;          /* in shared memory */
    ir_value row;                 /* of this thread's group, in the tile */
    ir_value shifts, corrections; /* of the online softmax; in shared memory, for each row */
} flash;

static axis_set result_axes(const flash *x, const kernel_stage *stage) {
    return outer_axes(stage) & ~axes_below(x->row_axis + 1);
}

/* Whether the kernel suits the schedule. Finds its GEMMs, and sets the most rows that a tile may have. */
static bool classify(flash *x) {
    const kernel *k = x->builder->kernel;
    bool multiplies = false;
    x->row_axis = k->row_axes - 1;
    x->rows = x->order->max_rows;
    if (k->row_axes == 0 || k->stages[0].axes[x->row_axis].magnitude < x->order->row_extent) return false;
    for (int i = 0; i < k->stage_count; i++) {
        const kernel_stage *stage = &k->stages[i];
        flash_stage *p = &x->stages[i];
        axis_set results = result_axes(x, stage);
        p->is_gemm = x->columns.roles[i] != ROLE_PLAIN &&
                     gemm_shape_find(&p->shape, x->builder->order, stage, x->row_axis) &&
                     p->shape.factors[SIDE_M]->axes & axis_bit(x->row_axis) && results &&
                     !(results & ~p->shape.factors[SIDE_N]->axes);
        multiplies |= p->is_gemm;
        /* Beside half-precision inputs, a relaxed kernel's intermediates need no more precision than tf32 has. */
        x->tf32 |= k->relaxed && p->is_gemm && dtype_is_narrow_float(gemm_source_dtype(&p->shape, stage));
        if (x->columns.roles[i] != ROLE_REDUCER) continue;
        if (p->is_gemm ? stage_volume(stage, results) > x->order->max_width : results != 0) return false;
        if (stage_volume(stage, results) > x->order->chunk) x->rows = x->order->min_rows;
    }
    return multiplies;
}

static int pitch_of(const flash *x, const kernel_scratch *scratch) {
    return scratch->row_elements > 1 ? x->order->chunk + ROW_PADDING : 1;
}

/* Restricts each stage to a chunk. Accesses to scratch count from row 0 and column 0, so their bases are moved back by
 * the tile's origin. */
static void enter_chunk(flash *x, ir_value chunk) {
    const kernel *k = x->builder->kernel;
    ir_function *f = x->builder->f;
    x->first_column = gpu_times(f, chunk, x->order->chunk);
    for (int i = 0; i < k->stage_count; i++)
        x->stages[i].view.windows[WINDOW_OF_COLUMNS] =
            (axis_window){x->columns.axes[i], x->first_column, x->order->chunk};
    for (int i = 0; i < k->scratch_count; i++) {
        int pitch = pitch_of(x, &k->scratches[i]);
        scratch_view *v = &x->builder->scratches[i];
        v->rows.base = ir_offset(f, x->scratches[i], gpu_times(f, x->first_row, -pitch));
        if (pitch > 1) v->rows.base = ir_offset(f, v->rows.base, gpu_times(f, x->first_column, -1));
        v->rows.strides[x->row_axis] = ir_int(f, pitch);
        v->stride = ir_int(f, 1);
    }
}

static ir_value chunk_count(const flash *x, int stage) {
    const thread_view *tv = &x->stages[stage].view;
    ir_value count = ir_int(tv->f, 1);
    for (int axis = 0; axis < tv->stage->axis_count; axis++)
        if (x->columns.axes[stage] & axis_bit(axis)) count = ir_mul(tv->f, count, tv->extents[axis]);
    return gpu_tiles(tv->f, count, x->order->chunk);
}

/* Fixes each stage's view to the block's tile of rows. The last tiles go first, since under a causal mask they have the
 * most to do. */
static void start_views(flash *x) {
    gpu_builder *b = x->builder;
    ir_function *f = b->f;
    thread_view *first = &x->stages[0].view;
    flat_axes batch = flatten_axes(first, axes_below(x->row_axis), NO_VECTORS);
    ir_value extent = first->extents[x->row_axis], tiles = gpu_tiles(f, extent, x->rows);
    ir_value block = gpu_grid(b, ir_mul(f, flat_size(first, batch), tiles));
    point at = first->point;
    flat_enter(first, &at, batch, gpu_peel(f, &block, flat_size(first, batch)), 1);
    ir_value tile = ir_with_int(f, OP_MAX, ir_sub(f, gpu_plus(f, tiles, -1), block), 0);
    x->first_row = gpu_times(f, tile, x->rows);
    ir_value row = ir_add(f, x->first_row, x->row);
    for (flash_stage *p = x->stages; p < x->stages + b->kernel->stage_count; p++) {
        for (int axis = 0; axis < x->row_axis; axis++) thread_view_fix(&p->view, axis, at.positions[axis]);
        p->view.windows[WINDOW_OF_ROWS] = (axis_window){axis_bit(x->row_axis), x->first_row, x->rows};
        if (p->is_gemm) continue;
        thread_view_fix(&p->view, x->row_axis, row);
        p->view.present = ir_less(f, row, extent);
    }
}

static bool start_gemm(flash *x, flash_stage *p, bool is_reducer) {
    if (!gemm_plan_operands(&p->gemm, &p->view, &p->shape, x->tf32)) return false;
    int64_t width =
        lesser(ir_highest(p->view.f, flat_size(&p->view, p->gemm.factors[SIDE_N].side)), x->order->max_width);
    int least_area = GEMM_SMALLEST_TILE * GEMM_SMALLEST_TILE * (x->builder->shape->threads / GPU_WARP);
    int tile = is_reducer ? least_area / x->rows : x->order->chunk;
    while (tile < width) tile *= 2;
    return gemm_start(&p->gemm, x->rows, tile);
}

static bool start_reducer(flash *x, flash_stage *p) {
    if (p->is_gemm) return start_gemm(x, p, true);
    if (!reduction_plan(&p->reduction, &p->view, &x->group)) return false;
    p->accumulator = reduction_start(&p->reduction);
    return true;
}

static void accumulate(const flash_stage *p) {
    ir_function *f = p->view.f;
    ir_value zero = ir_int(f, 0);
    if (p->is_gemm) {
        ir_value slices = gpu_tiles(f, flat_size(&p->view, p->gemm.depth), p->gemm.slice);
        gemm_accumulate(&p->gemm, (ir_value[]){zero, zero}, zero, slices);
    } else {
        point at;
        ir_value exists = reduction_enter_tile(&p->reduction, &at, zero);
        reduction_accumulate(&p->reduction, at, exists, zero, p->accumulator);
    }
}

static void store(const flash_stage *p) {
    ir_value zero = ir_int(p->view.f, 0);
    if (p->is_gemm) {
        gemm_store(&p->gemm, (ir_value[]){zero, zero}, NULL, IR_NONE);
        return;
    }
    point at;
    ir_value exists = reduction_enter_tile(&p->reduction, &at, zero);
    reduction_store(&p->reduction, at, exists, reduction_total(&p->reduction, p->accumulator));
    ir_barrier(p->view.f);
}

/* Runs a stage that keeps nothing from one chunk to the next, through to its stores. */
static bool run_whole(flash *x, flash_stage *p) {
    if (p->is_gemm) {
        if (!start_gemm(x, p, false)) return false;
        accumulate(p);
        store(p);
        return true;
    }
    if (p->view.stage->kind == STAGE_MAP)
        gpu_map_in_group(&p->view, x->group);
    else if (!gpu_reduce_in_group(&p->view, x->group))
        return false;
    ir_barrier(p->view.f);
    return true;
}

static ir_value leads_row(const flash *x) {
    return ir_with_int(x->builder->f, OP_EQ, group_rank(x->builder, x->group), 0);
}

/* Gives each row the shift that its group's leader has, and multiplies its sums by exp(old shift - new shift). With
 * `only_upwards`, a shift that falls leaves the sums as they are. */
static void move_shifts(const flash *x, const chunk_loop *loop, ir_value shift, ir_value only_upwards) {
    ir_function *f = x->builder->f;
    ir_if(f, leads_row(x));
    ir_value fall = ir_sub(f, ir_read(f, x->shifts, x->row), shift), zero = ir_float_like(f, shift, 0);
    fall = ir_select(f, ir_both(f, only_upwards, ir_less(f, zero, fall)), zero, fall);
    ir_write(f, x->corrections, x->row, ir_unary(f, OP_EXP, fall));
    ir_write(f, x->shifts, x->row, shift);
    ir_end(f);
    ir_barrier(f);
    for (int i = 0; i < x->builder->kernel->stage_count; i++) {
        const flash_stage *p = &x->stages[i];
        if (!(loop->rescaled & stage_bit(i))) continue;
        if (p->is_gemm)
            gemm_scale_rows(&p->gemm, x->corrections);
        else
            ir_set(f, p->accumulator.value,
                   ir_mul(f, ir_get(f, p->accumulator.value), ir_read(f, x->corrections, x->row)));
    }
    ir_barrier(f);
}

/* The shift is the maximum so far, or 0 while that is -inf. So it can fall only at a row's first finite score, when the
 * sums are still 0, and exp(old - new) might overflow. */
static void follow_maximum(const flash *x, const chunk_loop *loop, const flash_stage *maximum) {
    ir_function *f = x->builder->f;
    ir_value so_far = reduction_total(&maximum->reduction, maximum->accumulator).value;
    ir_value unseen = ir_with_float(f, OP_EQ, so_far, -INFINITY);
    move_shifts(x, loop, ir_select(f, unseen, ir_float_like(f, so_far, 0), so_far), ir_bool(f, true));
}

/* Whether the comparison holds anywhere in the tile of rows by the chunk. It is linear, so the four corners tell;
 * unless the chunk wraps round from one column axis to the next, when it is taken to hold. */
static ir_value holds_anywhere(const flash *x, int source, value_id comparison) {
    const thread_view *tv = &x->stages[source].view;
    ir_function *f = tv->f;
    flat_axes chunk = flatten_axes(tv, x->columns.axes[source], NO_VECTORS);
    point ends[] = {tv->point, tv->point};
    flat_enter(tv, &ends[0], chunk, ir_int(f, 0), 1);
    flat_enter(tv, &ends[1], chunk, ir_int(f, x->order->chunk - 1), 1);
    ir_value spread = ir_sub(f, ends[1].positions[chunk.fastest], ends[0].positions[chunk.fastest]);
    ir_value any = ir_with_int(f, OP_NE, spread, x->order->chunk - 1);
    for (int corner = 0; corner < 4; corner++) {
        ends[corner / 2].positions[x->row_axis] = gpu_plus(f, x->first_row, corner % 2 ? x->rows - 1 : 0);
        any = ir_binary(f, OP_OR, any, point_value(&ends[corner / 2], comparison));
    }
    return any;
}

/* Whether any of the loop's masks may let a row of the tile see a column of the chunk. */
static ir_value is_visible(const flash *x, const chunk_loop *loop) {
    ir_function *f = x->builder->f;
    ir_value any = ir_bool(f, loop->mask_count == 0);
    for (int m = 0; m < loop->mask_count; m++) {
        const kernel_mask *mask = loop->masks[m];
        ir_value all = IR_NONE;
        for (int i = 0; i < mask->comparison_count; i++)
            all = ir_both(f, all, holds_anywhere(x, mask->source, mask->comparisons[i]));
        any = ir_binary(f, OP_OR, any, all);
    }
    return any;
}

static bool run_chunk_loop(flash *x, const chunk_loop *loop, int first) {
    ir_function *f = x->builder->f;
    int count = x->builder->kernel->stage_count;
    ir_value chunks = chunk_count(x, first);
    for (int i = first; i < count; i++) {
        if (!(loop->stages & stage_bit(i))) continue;
        chunks = ir_max(f, chunks, chunk_count(x, i));
        if (x->columns.roles[i] == ROLE_REDUCER && !start_reducer(x, &x->stages[i])) return false;
    }

    ir_note(f, "chunks for stage %d%s%s", first, loop->rescaled ? ", online softmax" : "",
            loop->mask_count ? ", skipping masked ones" : "");
    enter_chunk(x, ir_repeat(f, chunks));
    ir_if(f, is_visible(x, loop));
    for (int i = 0; i < count; i++) {
        if (!(loop->stages & stage_bit(i))) continue;
        if (x->columns.roles[i] == ROLE_REDUCER)
            accumulate(&x->stages[i]);
        else if (!run_whole(x, &x->stages[i]))
            return false;
        if (i == first && loop->rescaled) follow_maximum(x, loop, &x->stages[i]);
    }
    ir_barrier(f);
    ir_end(f);
    ir_end(f);
    enter_chunk(x, ir_int(f, 0));
    return true;
}

/* During the loop, the running shift stands in for the kernel's own. Afterwards the maximum is stored, and the sums are
 * rescaled to the kernel's shift, which is what their epilogues expect. */
static bool run_online_softmax(flash *x, const chunk_loop *loop, int first) {
    gpu_builder *b = x->builder;
    ir_function *f = b->f;
    const kernel_softmax *softmax = &b->kernel->softmax;
    point *user = &x->stages[softmax->exponentials].view.point;
    ty_dtype dtype = user->stage->values[softmax->shift].dtype;
    x->shifts = gpu_shared(b, dtype, x->rows);
    x->corrections = gpu_shared(b, dtype, x->rows);
    ir_value zero = ir_const(f, ir_vector(dtype, 1), 0);
    ir_store(f, ir_offset(f, x->shifts, x->row), zero, leads_row(x));
    view running = {.base = ir_offset(f, x->shifts, gpu_times(f, x->first_row, -1))};
    running.strides[x->row_axis] = ir_int(f, 1);
    point_substitute(user, softmax->shift, IR_NONE, &running);
    bool ok = run_chunk_loop(x, loop, first);
    user->substitute_count = 0;
    if (!ok) return false;

    store(&x->stages[first]);
    point at = *user;
    at.positions[x->row_axis] = ir_add(f, x->first_row, x->row);
    ir_value stored = ir_variable(f, zero);
    ir_if(f, x->stages[first].view.present);
    ir_set(f, stored, point_value(&at, softmax->shift));
    ir_end(f);
    move_shifts(x, loop, ir_get(f, stored), ir_bool(f, false));
    return true;
}

static bool run_stages(flash *x) {
    gpu_builder *b = x->builder;
    stage_set done = 0;
    for (int i = 0; i < b->kernel->stage_count; i++) {
        column_role r = x->columns.roles[i];
        chunk_loop loop = {0};
        if (r == ROLE_PLAIN && !run_whole(x, &x->stages[i])) return false;
        if (r == ROLE_PLAIN || r == ROLE_PRODUCER) continue;
        if (!(done & stage_bit(i))) {
            if (!chunk_loop_plan(&loop, &x->columns, i, done, &b->f->memory)) return false;
            if (!(loop.rescaled ? run_online_softmax : run_chunk_loop)(x, &loop, i)) return false;
            done |= loop.stages;
        }
        if (r == ROLE_REDUCER && !loop.rescaled) store(&x->stages[i]);
    }
    return true;
}

static bool build(flash *x) {
    gpu_builder *b = x->builder;
    const kernel *k = b->kernel;
    if (!gpu_begin(b, "flash", b->order->block_threads)) return false;
    x->group = (thread_group){b->shape->threads / x->rows, 1};
    ir_note(b->f, "flash: %d rows by %d columns, %d threads a row", x->rows, x->order->chunk, x->group.size);
    x->row = group_rank(b, (thread_group){x->rows, x->group.size});
    x->scratches = ARENA_NEW(&b->f->memory, ir_value, k->scratch_count);
    if (!x->scratches) return false;
    for (int i = 0; i < k->stage_count; i++)
        if (!thread_view_start(&x->stages[i].view, b, &k->stages[i])) return false;
    for (int i = 0; i < k->scratch_count; i++)
        x->scratches[i] = gpu_shared(b, k->scratches[i].dtype, (int64_t)x->rows * pitch_of(x, &k->scratches[i]));
    start_views(x);
    enter_chunk(x, ir_int(b->f, 0));
    return run_stages(x) && gpu_end(b);
}

static void discard_pass(gpu_builder *b) { ir_free(&b->passes->at[--b->passes->count].code); }

/* Halves the tile until its shared memory fits the device; if none does, no pass is left. The tile decides the order of
 * sums, so it is fitted with the GPU's own table, whichever is then used. */
static bool build_to_fit(flash *x) {
    gpu_builder *b = x->builder;
    if (!columns_find(&x->columns, b->kernel) || !classify(x)) return true;
    const gpu_tuning *given = b->tuning, *own = gpu_tuning_for(b->device->arch);
    for (b->tuning = own; x->rows >= x->order->min_rows; x->rows /= 2) {
        if (!build(x)) return false;
        if (b->shape->shared_bytes <= b->device->shared_bytes) break;
        discard_pass(b);
    }
    b->tuning = given;
    if (given == own || b->passes->count == 0) return true;
    discard_pass(b);
    return build(x);
}

bool gpu_flash(gpu_builder *b) {
    if (b->kernel->stage_count == 1) return true;
    flash *x = memory_zeroed(1, sizeof *x);
    if (!x) return false;
    x->builder = b;
    x->order = &b->order->flash;
    x->tf32 = b->device->tf32;
    bool ok = build_to_fit(x);
    memory_free(x);
    return ok;
}
