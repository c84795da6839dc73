/* The grid and the loops of the schedule `flash`; see flash.h. */
#include "backends/codegen/gpu/flash.h"

#include "backends/codegen/gpu/schedules.h"

/* Fixes each stage's view to the block's batch. The last tiles of rows go first, since under a causal mask they have
 * the most to do. */
static void enter_block(flash *x) {
    gpu_builder *b = x->builder;
    ir_function *f = b->f;
    const thread_view *first = &x->stages[0].view;
    flat_axes batch = flatten_axes(first, axes_below(b->kernel->row_axes) & ~x->row_axes, NO_VECTORS);
    x->row_count = flat_size(first, x->stages[0].rows);
    ir_value tiles = gpu_tiles(f, x->row_count, flash_rows(x)), batches = flat_size(first, batch);
    ir_value block = gpu_grid(b, gpu_times(f, ir_mul(f, batches, tiles), x->splits));
    ir_value entry = gpu_peel(f, &block, batches);
    x->split = gpu_peel(f, &block, ir_int(f, x->splits));
    x->first_row = gpu_times(f, ir_with_int(f, OP_MAX, ir_sub(f, gpu_plus(f, tiles, -1), block), 0), flash_rows(x));
    x->warp_row = gpu_times(f, group_rank(b, (thread_group){x->warps, GPU_WARP}), 16 * (int64_t)x->bands);
    for (flash_stage *p = x->stages; p < x->stages + b->kernel->stage_count; p++) {
        flat_enter(&p->view, &p->view.point, batch, entry, 1);
        p->view.free &= ~batch.axes;
    }
}

/* A scratch of one element a row lies in shared memory. Accesses count from row 0, so its base is moved back. */
static void lay_out_row_scratches(flash *x) {
    gpu_builder *b = x->builder;
    ir_function *f = b->f;
    for (int i = 0; i < b->kernel->scratch_count; i++) {
        if (b->kernel->scratches[i].row_elements > 1) continue;
        scratch_view *v = &b->scratches[i];
        ir_value memory = gpu_shared(b, b->kernel->scratches[i].dtype, flash_rows(x)),
                 stride = v->stride = ir_int(f, 1);
        v->rows.base = ir_offset(f, memory, gpu_times(f, x->first_row, -1));
        for (int axis = b->kernel->row_axes - 1; axis >= 0; axis--) {
            if (!(x->row_axes & axis_bit(axis))) continue;
            v->rows.strides[axis] = stride;
            stride = ir_mul(f, stride, x->stages[0].view.extents[axis]);
        }
    }
}

/* The block's columns, and those of their chunks that it goes through. */
typedef struct sweep {
    ir_value first_column, end_column;
    ir_value first_chunk, end_chunk;
} sweep;

static ir_value first_column_of(const flash *x, const sweep *s, ir_value chunk) {
    return ir_add(x->builder->f, s->first_column, gpu_times(x->builder->f, chunk, x->chunk));
}

static ir_value chunk_is_visible(flash *x, const sweep *s, ir_value chunk) {
    return flash_is_visible(x, (flash_patch){x->first_row, first_column_of(x, s, chunk), flash_rows(x), x->chunk});
}

/* Drops the hidden chunks at both ends. Each warp finds them for itself, with a chunk for each thread. */
static void trim(flash *x, sweep *s) {
    gpu_builder *b = x->builder;
    ir_function *f = b->f;
    const thread_group warp = {GPU_WARP, 1};
    int64_t most = ir_highest(f, s->end_chunk);
    ir_value first = ir_variable(f, s->end_chunk), end = ir_variable(f, ir_int(f, 0));
    ir_value chunk = ir_loop(f, group_rank(b, warp), s->end_chunk, ir_int(f, GPU_WARP));
    ir_if(f, chunk_is_visible(x, s, chunk));
    ir_set(f, first, ir_min(f, ir_get(f, first), chunk));
    ir_set(f, end, gpu_plus(f, chunk, 1));
    ir_end(f);
    ir_end(f);
    s->first_chunk =
        ir_assume(f, group_reduce(b, warp, OP_REDUCE_MIN, (partial){ir_get(f, first), IR_NONE}).value, 0, most);
    s->end_chunk =
        ir_assume(f, group_reduce(b, warp, OP_REDUCE_MAX, (partial){ir_get(f, end), IR_NONE}).value, 0, most);
}

static sweep plan_sweep(flash *x) {
    ir_function *f = x->builder->f;
    ir_value zero = ir_int(f, 0);
    sweep s = {zero, zero, zero, zero};
    FOR_EACH_STAGE_IN_LOOP(p, x) s.end_column = ir_max(f, s.end_column, flat_size(&p->view, p->columns));
    if (x->splits > 1) {
        ir_value each =
            gpu_times(f, gpu_tiles(f, s.end_column, (int64_t)x->splits * FLASH_LONGEST_STEP), FLASH_LONGEST_STEP);
        s.first_column = ir_mul(f, x->split, each);
        s.end_column = ir_min(f, s.end_column, ir_add(f, s.first_column, each));
    }
    s.end_chunk = gpu_tiles(f, ir_max(f, ir_sub(f, s.end_column, s.first_column), zero), x->chunk);
    if (x->loop.mask_count > 0 && ir_highest(f, s.end_chunk) > 1) trim(x, &s);
    return s;
}

static ir_value buffer_of(const flash *x, ir_value chunk) { return gpu_digit(x->builder->f, chunk, 1, x->buffers); }

static void fetch_chunk(flash *x, const sweep *s, ir_value chunk) {
    ir_function *f = x->builder->f;
    ir_value exists = ir_less(f, chunk, s->end_chunk);
    chunk = ir_min(f, chunk, ir_with_int(f, OP_MAX, gpu_plus(f, s->end_chunk, -1), 0));
    ir_if(f, ir_both(f, exists, chunk_is_visible(x, s, chunk)));
    flash_fetch_columns(x, first_column_of(x, s, chunk), buffer_of(x, chunk));
    ir_end(f);
    if (gpu_copies_async(x->builder)) gpu_emit(x->builder, IR_COPY_GROUP, (ir_type){0}, NULL, 0);
}

/* Whatever a warp can see of a step, its block could see of the chunk, and so has fetched. */
static void run_chunk(flash *x, const sweep *s, ir_value chunk) {
    ir_function *f = x->builder->f;
    ir_value offset = ir_loop(f, ir_int(f, 0), ir_int(f, x->chunk), ir_int(f, x->step));
    flash_patch patch = {ir_add(f, x->first_row, x->warp_row), ir_add(f, first_column_of(x, s, chunk), offset),
                         16 * x->bands, x->step};
    if (x->by_warpgroups) {
        patch.first_row = ir_add(f, x->first_row, warpgroup_first_row(x->builder));
        patch.rows = WARPGROUP_ROWS;
    }
    ir_value exists = ir_less(f, patch.first_row, x->row_count);
    exists = ir_both(f, exists, ir_less(f, patch.first_column, s->end_column));
    ir_if(f, ir_both(f, exists, flash_is_visible(x, patch)));
    flash_run_step(x, patch.first_column, ir_add(f, gpu_times(f, buffer_of(x, chunk), x->chunk), offset));
    ir_end(f);
    ir_end(f);
}

static void await_chunk(const flash *x, int groups_left) {
    if (gpu_copies_async(x->builder)) gpu_emit(x->builder, IR_COPY_WAIT, (ir_type){0}, NULL, (uint64_t)groups_left);
    if (x->by_warpgroups)
        warpgroup_barrier(x->builder);
    else
        ir_barrier(x->builder->f);
}

static void set_anchor(flash *x, ir_value anchor) { FOR_EACH_STAGE_IN_LOOP(p, x) p->view.point.anchor = anchor; }

/* Iteration i fetches chunk i and works on chunk i - (buffers - 1). The buffer that it overwrites was last read in
 * iteration i - 1, so one barrier a chunk is enough; with a single buffer it takes two. */
static void run_loop(flash *x) {
    gpu_builder *b = x->builder;
    ir_function *f = b->f;
    int mark = b->shared_used, ahead = x->buffers - 1;
    flash_start_reducers(x);
    flash_lay_out_tiles(x);
    sweep s = plan_sweep(x);
    ir_if(f, ir_less(f, s.first_chunk, s.end_chunk));
    flash_fetch_rows(x);
    set_anchor(x, ir_anchor(f));
    ir_value chunk = ir_loop(f, s.first_chunk, gpu_plus(f, s.end_chunk, ahead), ir_int(f, 1));
    if (ahead > 0) await_chunk(x, ahead - 1);
    fetch_chunk(x, &s, chunk);
    if (ahead == 0) await_chunk(x, 0);
    ir_if(f, ir_binary(f, OP_LE, gpu_plus(f, s.first_chunk, ahead), chunk));
    run_chunk(x, &s, ir_with_int(f, OP_MAX, gpu_plus(f, chunk, -ahead), 0));
    ir_end(f);
    if (ahead == 0) ir_barrier(f);
    ir_end(f);
    if (ahead > 0) ir_barrier(f);
    ir_end(f);
    set_anchor(x, IR_NONE);
    b->shared_used = mark;
}

/* The sums have followed the running maximum. Once that is stored, they are rescaled to the kernel's own shift, which
 * is what their epilogues expect. */
static void adopt_shift(flash *x) {
    ir_function *f = x->builder->f;
    const kernel_softmax *softmax = &x->builder->kernel->softmax;
    ir_value factors[2 * FLASH_MOST_BANDS];
    for (int r = 0; r < x->thread_rows; r++) {
        point at;
        flash_enter_row(x, &x->stages[softmax->exponentials], &at, r);
        ir_value maximum = ir_get(f, x->stages[softmax->maximum].totals[r]);
        ir_value fall[3] = {ir_sub(f, maximum, point_value(&at, softmax->shift))};
        factors[r] = arithmetic_emit(f, &x->target, OP_EXP, ir_dtype(f, maximum), fall);
    }
    flash_rescale_totals(x, factors);
    flash_rescale_sums(x, factors);
}

static stage_set other_gemms(const flash *x, int number) {
    stage_set others = 0;
    for (int i = number + 1; i < x->builder->kernel->stage_count; i++)
        if (x->stages[i].is_gemm && x->stages[i].role == ROLE_REDUCER) others |= stage_bit(i);
    return others;
}

static bool run_stages(flash *x) {
    gpu_builder *b = x->builder;
    stage_set done = 0;
    for (int i = 0; i < b->kernel->stage_count; i++) {
        flash_stage *p = &x->stages[i];
        if (p->role == ROLE_PLAIN && x->splits == 1 && !flash_run_plain(x, p)) return false;
        if (p->role == ROLE_PLAIN || p->role == ROLE_PRODUCER) continue;
        bool opens_loop = !(done & stage_bit(i));
        if (opens_loop) {
            stage_set left_out = x->separates_gemms ? done | other_gemms(x, i) : done;
            if (!chunk_loop_plan(&x->loop, &x->columns, i, left_out, &b->f->memory)) return false;
            ir_note(b->f, "chunks for stage %d%s%s", i, x->loop.rescaled ? ", online softmax" : "",
                    x->loop.mask_count ? ", skipping masked ones" : "");
            run_loop(x);
            done |= x->loop.stages;
        }
        if (p->role == ROLE_REDUCER) flash_store(x, p);
        if (opens_loop && x->loop.rescaled && x->splits == 1) adopt_shift(x);
    }
    return true;
}

static bool build(flash *x) {
    gpu_builder *b = x->builder;
    const kernel *k = b->kernel;
    if (!gpu_begin(b, "flash", x->warps * GPU_WARP)) return false;
    ir_note(b->f, "flash of %s by %s: %d warps of %d rows, chunks of %d columns in steps of %d, %d stages, %d splits",
            dtype_name(x->staged_dtype), x->by_warpgroups ? "warpgroups" : engine_name(x->engine), x->warps,
            16 * x->bands, x->chunk, x->step, x->buffers, x->splits);
    for (int i = 0; i < k->stage_count; i++) {
        flash_stage *p = &x->stages[i];
        if (!thread_view_start(&p->view, b, &k->stages[i])) return false;
        if (p->role == ROLE_PRODUCER) p->view.point.target = &x->target;
        if (p->role == ROLE_REDUCER && x->splits > 1) split_totals_lay_out(&p->splits, &p->view, x->splits);
    }
    enter_block(x);
    lay_out_row_scratches(x);
    return run_stages(x) && gpu_end(b);
}

/* If even the smallest tiles do not fit the device, no pass is left. */
static bool build_to_fit(flash *x) {
    gpu_builder *b = x->builder;
    bool tries = false;
    if (!flash_plan(x, &tries)) return false;
    while (tries) {
        if (!build(x)) return false;
        tries = flash_shrink(x, b->shape->shared_bytes);
        if (!tries && b->shape->shared_bytes <= b->device->shared_bytes) return x->splits == 1 || flash_combine_pass(x);
        gpu_discard(b);
    }
    return true;
}

bool gpu_flash(gpu_builder *b) {
    if (b->kernel->stage_count == 1) return true;
    flash *x = memory_zeroed(1, sizeof *x);
    if (!x) return false;
    x->builder = b;
    bool ok = build_to_fit(x);
    memory_free(x);
    return ok;
}
