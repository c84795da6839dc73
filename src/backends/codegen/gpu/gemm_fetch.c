#include "backends/codegen/gpu/gemm_fetch.h"

static ir_value with_bits_swapped(const gpu_builder *b, int low, int high) {
    ir_value difference = ir_sub(b->f, group_rank(b, (thread_group){2, low}), group_rank(b, (thread_group){2, high}));
    ir_value swapped = ir_add(b->f, b->thread, gpu_times(b->f, difference, high - low));
    return ir_assume(b->f, swapped, 0, b->shape->threads - 1);
}

/* The thread's place in the order of fetching. Neighbouring threads take neighbouring vectors, but where a row along K
 * is four vectors, their stores would conflict in the banks. Swapping two bits of the thread's number avoids that. */
static ir_value place_in_line(const block_gemm *p, const gemm_operand *x, int in_row) {
    const gpu_builder *b = p->view->builder;
    if (!x->reads_along_k || in_row != 4) return b->thread;
    if (x->lies_along_k) return with_bits_swapped(b, 4, 16);
    return b->shape->threads > GPU_WARP ? with_bits_swapped(b, 2, GPU_WARP) : b->thread;
}

static void assign_fetches(loader *l) {
    const block_gemm *p = l->gemm;
    const gemm_operand *x = l->operand;
    ir_function *f = p->view->f;
    int threads = p->view->builder->shape->threads, rows = x->reads_along_k ? x->tile : p->slice;
    int in_row = (x->reads_along_k ? p->slice : x->tile) / x->lanes;
    if (!ir_fits(f, (rows * in_row + threads - 1) / threads, GEMM_MOST_FETCHES, "fetches of a slice")) return;
    ir_value place = place_in_line(p, x, in_row);
    for (int first = 0; first < rows * in_row; first += threads) {
        ir_value column = gpu_times(f, gpu_plus(f, ir_with_int(f, OP_REM, place, in_row), first % in_row), x->lanes);
        ir_value row = gpu_plus(f, ir_with_int(f, OP_DIV, place, in_row), first / in_row);
        fetch *next = &l->fetches[l->count++];
        *next = (fetch){.across = x->reads_along_k ? row : column, .k = x->reads_along_k ? column : row};
        next->mine = ir_with_int(f, OP_LT, row, rows);
        next->held = ir_variable(f, ir_const(f, ir_vector(p->staged_dtype, x->lanes), 0));
    }
}

/* Moves the point to a fetch of a slice. Gives whether it is in range, and in *exists_across whether it is along M or
 * N. */
static ir_value enter_fetch(const loader *l, const fetch *one, ir_value slice, point *at, ir_value *exists_across) {
    const thread_view *where = l->gemm->view;
    const gemm_operand *x = l->operand;
    ir_function *f = where->f;
    *at = where->point;
    ir_value across = ir_add(f, gpu_times(f, l->tile, x->tile), one->across);
    ir_value k = ir_add(f, gpu_times(f, slice, l->gemm->slice), one->k);
    *exists_across = flat_enter(where, at, x->side, across, x->reads_along_k ? 1 : x->lanes);
    return ir_both(f, *exists_across, flat_enter(where, at, l->gemm->depth, k, x->reads_along_k ? x->lanes : 1));
}

static bool has_one_k_axis(const block_gemm *p) { return p->depth.axes == axis_bit(p->depth.fastest); }

static ir_value is_multiple(ir_function *f, ir_value x, int power_of_two) {
    return ir_with_int(f, OP_EQ, ir_with_int(f, OP_AND, x, power_of_two - 1), 0);
}

/* A packed factor is aligned, and padded to whole tiles and slices. */
static void aim_at_packed(loader *l, ir_value first) {
    const gemm_operand *x = l->operand;
    ir_function *f = l->gemm->view->f;
    ir_value one_across = x->reads_along_k ? x->packed_pitch : ir_int(f, 1);
    ir_value one_deeper = x->reads_along_k ? ir_int(f, 1) : x->packed_pitch;
    l->step = gpu_times(f, one_deeper, l->gemm->slice);
    for (fetch *one = l->fetches; one < l->fetches + l->count; one++) {
        ir_value across = ir_mul(f, ir_add(f, gpu_times(f, l->tile, x->tile), one->across), one_across);
        ir_value k = ir_add(f, ir_mul(f, first, l->step), ir_mul(f, one->k, one_deeper));
        one->source = ir_variable(f, ir_offset(f, x->packed, ir_add(f, across, k)));
    }
}

/* Sets the sources of the copies. With one K axis, a slice is a whole number of vectors deep, so what is aligned in the
 * first is in all. With several, that depends on their strides, and on the fastest having whole vectors. */
static void aim_copies(loader *l, ir_value first) {
    const block_gemm *p = l->gemm;
    const gemm_operand *x = l->operand;
    const thread_view *tv = p->view;
    ir_function *f = tv->f;
    const kernel_access *access = &tv->stage->values[x->value].access;
    l->can_copy = ir_bool(f, true);
    for (fetch *one = l->fetches; one < l->fetches + l->count; one++) {
        point at;
        ir_value whole = IR_NONE;
        enter_fetch(l, one, first, &at, &whole);
        if (at.active && !x->reads_along_k) whole = ir_both(f, whole, ir_with_int(f, OP_EQ, at.active, at.lanes));
        ir_value address = point_address(&at, access);
        ir_value aligned = is_multiple(f, ir_retype(f, address, ir_vector(TY_I64, 1)), GPU_VECTOR_BYTES);
        l->can_copy = ir_both(f, ir_both(f, l->can_copy, one->mine), ir_both(f, whole, aligned));
        one->source = ir_variable(f, address);
    }
    l->step = ir_int(f, 0);
    for (const kernel_term *term = access->terms; term < access->terms + access->term_count; term++) {
        int axis = tv->stage->values[term->index].number;
        ir_value stride = point_value(&tv->point, term->stride);
        if (axis == p->depth.fastest) l->step = ir_add(f, l->step, gpu_times(f, stride, p->slice));
        if (has_one_k_axis(p) || !(p->depth.axes & axis_bit(axis))) continue;
        bool is_dense = x->reads_along_k && axis == p->depth.fastest;
        l->can_copy = ir_both(f, l->can_copy, is_multiple(f, is_dense ? tv->extents[axis] : stride, x->lanes));
    }
}

static int slice_elements(const loader *l) {
    return (l->operand->lies_along_k ? l->operand->tile : l->gemm->slice) * l->operand->pitch;
}

ir_value loader_buffer(const loader *l, ir_value iteration) {
    ir_function *f = l->gemm->view->f;
    return ir_offset(f, l->buffers, gpu_times(f, gpu_digit(f, iteration, 1, l->gemm->buffers), slice_elements(l)));
}

void loader_evaluate(const loader *l, ir_value slice) {
    ir_function *f = l->gemm->view->f;
    for (const fetch *one = l->fetches; one < l->fetches + l->count; one++) {
        point at;
        ir_value across = IR_NONE, exists = enter_fetch(l, one, slice, &at, &across);
        ir_set(f, one->held,
               value_or_zeros(&at, l->operand->value, l->gemm->staged_dtype, ir_both(f, exists, one->mine)));
    }
}

void loader_store(const loader *l, ir_value buffer) {
    const gemm_operand *x = l->operand;
    ir_function *f = l->gemm->view->f;
    bool transposed = x->reads_along_k != x->lies_along_k;
    for (const fetch *one = l->fetches; one < l->fetches + l->count; one++) {
        ir_value held = ir_get(f, one->held);
        for (int lane = 0; lane < (transposed ? x->lanes : 1); lane++) {
            ir_value to = factor_element(l->gemm, x, buffer, one->across, gpu_plus(f, one->k, lane));
            ir_store(f, to, transposed ? ir_extract(f, held, lane) : held, one->mine);
        }
    }
}

/* Whether all of the slice lies within K. With one K axis, its last element tells. */
static ir_value is_whole(const block_gemm *p, ir_value slice) {
    point last = p->view->point;
    return flat_enter(p->view, &last, p->depth, gpu_plus(last.f, gpu_times(last.f, slice, p->slice), p->slice - 1), 1);
}

static void copy_next(const loader *l, ir_value buffer) {
    gpu_builder *b = l->gemm->view->builder;
    ir_function *f = b->f;
    for (const fetch *one = l->fetches; one < l->fetches + l->count; one++) {
        ir_value from = ir_get(f, one->source), to = factor_element(l->gemm, l->operand, buffer, one->across, one->k);
        if (l->operand->is_packed) ir_if(f, one->mine);
        gpu_copy_start(b, to, from, IR_NONE);
        if (l->operand->is_packed) ir_end(f);
        ir_set(f, one->source, ir_offset(f, from, l->step));
    }
}

/* Where K has several axes, as a convolution's has, the addresses are worked out afresh for each slice. */
static void copy_from_anywhere(const loader *l, ir_value slice, ir_value buffer) {
    const thread_view *tv = l->gemm->view;
    for (const fetch *one = l->fetches; one < l->fetches + l->count; one++) {
        point at;
        ir_value across = IR_NONE, exists = enter_fetch(l, one, slice, &at, &across);
        ir_value to = factor_element(l->gemm, l->operand, buffer, one->across, one->k);
        gpu_copy_start(tv->builder, to, point_address(&at, &tv->stage->values[l->operand->value].access), exists);
    }
}

/* cp.async takes only whole, aligned vectors. At an edge or an odd address, the thread goes by way of registers. */
void loader_copy(const loader *l, ir_value slice, ir_value buffer) {
    ir_function *f = l->gemm->view->f;
    if (l->operand->is_packed) {
        copy_next(l, buffer);
        return;
    }
    bool steps_evenly = has_one_k_axis(l->gemm);
    ir_if(f, steps_evenly ? ir_both(f, l->can_copy, is_whole(l->gemm, slice)) : l->can_copy);
    if (steps_evenly)
        copy_next(l, buffer);
    else
        copy_from_anywhere(l, slice, buffer);
    ir_else(f);
    loader_evaluate(l, slice);
    loader_store(l, buffer);
    ir_end(f);
}

void loader_start(loader *l, const block_gemm *p, int side, ir_value tile, ir_value first) {
    *l = (loader){.gemm = p, .operand = &p->factors[side], .tile = tile};
    int64_t elements = (int64_t)p->buffers * slice_elements(l);
    l->buffers = (p->by_warpgroups ? gpu_shared_panels : gpu_shared)(p->view->builder, p->staged_dtype, elements);
    assign_fetches(l);
    if (l->operand->is_copied) (l->operand->is_packed ? aim_at_packed : aim_copies)(l, first);
}
