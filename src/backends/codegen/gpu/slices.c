/* A contraction's main loop, which brings slices of the factors into shared memory ahead of their use. A factor that is
 * a plain load is copied by cp.async. Any other is evaluated into registers, which are put down after the multiplying.
 */
#include "backends/codegen/gpu/product.h"

#define MOST_SHARES 32

/* One of the vectors of a slice that a thread brings in. */
typedef struct share {
    ir_value across, k; /* in the slice */
    ir_value mine;      /* false for the threads that are left over */
    ir_value held;      /* a variable of its value */
    ir_value source;    /* if the factor is copied, a variable of its address */
} share;

/* A thread's part in bringing in one factor. */
typedef struct supply {
    const product *product;
    const factor *factor;
    ir_value tile;
    share shares[MOST_SHARES];
    int count;
    ir_value can_copy, step; /* whether all its vectors are whole and aligned, and the elements from slice to slice */
    ir_value buffers;
} supply;

static ir_value with_bits_swapped(const gpu_builder *b, int low, int high) {
    ir_value difference = ir_sub(b->f, gpu_rank(b, (gpu_team){2, low}), gpu_rank(b, (gpu_team){2, high}));
    ir_value swapped = ir_add(b->f, b->thread, gpu_times(b->f, difference, high - low));
    return ir_assume(b->f, swapped, 0, b->shape->threads - 1);
}

/* Neighbouring threads take neighbouring vectors. But where four vectors make a row along K, those that are stored
 * together would share banks, so some threads trade places. */
static ir_value place_in_line(const product *p, const factor *x, int in_row) {
    const gpu_builder *b = p->site->builder;
    if (!x->reads_along_k || in_row != 4) return b->thread;
    if (x->lies_along_k) return with_bits_swapped(b, 4, 16);
    return b->shape->threads > GPU_WARP ? with_bits_swapped(b, 2, GPU_WARP) : b->thread;
}

static void share_out(supply *s) {
    const product *p = s->product;
    const factor *x = s->factor;
    ir_function *f = p->site->f;
    int threads = p->site->builder->shape->threads, rows = x->reads_along_k ? x->tile : p->slice;
    int in_row = (x->reads_along_k ? p->slice : x->tile) / x->lanes;
    ir_value place = place_in_line(p, x, in_row);
    for (int first = 0; first < rows * in_row; first += threads) {
        ir_value column = gpu_times(f, gpu_plus(f, ir_with_int(f, OP_REM, place, in_row), first % in_row), x->lanes);
        ir_value row = gpu_plus(f, ir_with_int(f, OP_DIV, place, in_row), first / in_row);
        share *next = &s->shares[s->count++];
        *next = (share){.across = x->reads_along_k ? row : column, .k = x->reads_along_k ? column : row};
        next->mine = ir_with_int(f, OP_LT, row, rows);
        next->held = ir_variable(f, ir_const(f, ir_vector(p->staged_dtype, x->lanes), 0));
    }
}

/* Moves the point to a share of a slice. Gives whether it exists, and in *exists_across whether it would at any depth.
 */
static ir_value enter_share(const supply *s, const share *part, ir_value slice, point *at, ir_value *exists_across) {
    const site *where = s->product->site;
    const factor *x = s->factor;
    ir_function *f = where->f;
    *at = where->point;
    ir_value across = ir_add(f, gpu_times(f, s->tile, x->tile), part->across);
    ir_value k = ir_add(f, gpu_times(f, slice, s->product->slice), part->k);
    *exists_across = span_enter(where, at, x->side, across, x->reads_along_k ? 1 : x->lanes);
    return ir_both(f, *exists_across, span_enter(where, at, s->product->depth, k, x->reads_along_k ? x->lanes : 1));
}

/* A slice is a whole number of vectors deep, so what is aligned in the first is aligned in all. */
static void aim_copies(supply *s, ir_value first) {
    const product *p = s->product;
    ir_function *f = p->site->f;
    const kernel_access *access = &p->site->stage->values[s->factor->value].access;
    s->can_copy = ir_bool(f, true);
    for (share *part = s->shares; part < s->shares + s->count; part++) {
        point at;
        ir_value whole = IR_NONE;
        enter_share(s, part, first, &at, &whole);
        if (at.active && !s->factor->reads_along_k)
            whole = ir_both(f, whole, ir_with_int(f, OP_EQ, at.active, at.lanes));
        ir_value address = point_address(&at, access);
        ir_value offset = ir_with_int(f, OP_AND, ir_retype(f, address, ir_vector(TY_I64, 1)), GPU_VECTOR_BYTES - 1);
        s->can_copy =
            ir_both(f, ir_both(f, s->can_copy, part->mine), ir_both(f, whole, ir_with_int(f, OP_EQ, offset, 0)));
        part->source = ir_variable(f, address);
    }
    s->step = ir_int(f, 0);
    for (const kernel_term *term = access->terms; term < access->terms + access->term_count; term++)
        if (p->site->stage->values[term->index].number == p->depth.fastest)
            s->step = ir_add(f, s->step, gpu_times(f, point_value(&p->site->point, term->stride), p->slice));
}

static int slice_elements(const supply *s) {
    return (s->factor->lies_along_k ? s->factor->tile : s->product->slice) * s->factor->pitch;
}

static ir_value buffer_of(const supply *s, ir_value turn) {
    ir_function *f = s->product->site->f;
    return ir_offset(f, s->buffers, gpu_times(f, gpu_digit(f, turn, 1, s->product->buffers), slice_elements(s)));
}

/* Evaluates the thread's shares, with zeros beyond the factor's ends. */
static void evaluate(const supply *s, ir_value slice) {
    ir_function *f = s->product->site->f;
    for (const share *part = s->shares; part < s->shares + s->count; part++) {
        point at;
        ir_value across = IR_NONE, exists = enter_share(s, part, slice, &at, &across);
        ir_value zeros = ir_const(f, ir_at(f, part->held)->type, 0);
        ir_set(f, part->held, zeros);
        ir_if(f, ir_both(f, exists, part->mine));
        ir_value value = point_value(&at, s->factor->value);
        ir_set(f, part->held, at.active ? ir_select(f, point_mask(&at), value, zeros) : value);
        ir_end(f);
    }
}

static void put_down(const supply *s, ir_value buffer) {
    const factor *x = s->factor;
    ir_function *f = s->product->site->f;
    bool turned = x->reads_along_k != x->lies_along_k;
    for (const share *part = s->shares; part < s->shares + s->count; part++) {
        ir_value held = ir_get(f, part->held);
        for (int lane = 0; lane < (turned ? x->lanes : 1); lane++) {
            ir_value to = factor_element(f, x, buffer, part->across, gpu_plus(f, part->k, lane));
            ir_store(f, to, turned ? ir_extract(f, held, lane) : held, part->mine);
        }
    }
}

/* Whether all of the slice lies within K. Only the span's end can cut it, padding included. */
static ir_value is_whole(const product *p, ir_value slice) {
    point last = p->site->point;
    return span_enter(p->site, &last, p->depth, gpu_plus(last.f, gpu_times(last.f, slice, p->slice), p->slice - 1), 1);
}

/* cp.async takes only whole, aligned vectors. At an edge or an odd address, the thread goes by way of registers. */
static void copy(const supply *s, ir_value slice, ir_value buffer) {
    gpu_builder *b = s->product->site->builder;
    ir_function *f = b->f;
    ir_if(f, ir_both(f, s->can_copy, is_whole(s->product, slice)));
    for (const share *part = s->shares; part < s->shares + s->count; part++) {
        ir_value from = ir_get(f, part->source), to = factor_element(f, s->factor, buffer, part->across, part->k);
        gpu_emit(b, IR_COPY_START, (ir_type){0}, (ir_value[3]){to, from}, 0);
        ir_set(f, part->source, ir_offset(f, from, s->step));
    }
    ir_else(f);
    evaluate(s, slice);
    put_down(s, buffer);
    ir_end(f);
}

/* Turn t fetches slice t and multiplies slice t - (buffers - 1). What it overwrites was last read in the turn before,
 * so one barrier a turn is enough. */
void product_accumulate(const product *p, const ir_value *tile, ir_value first, ir_value end) {
    gpu_builder *b = p->site->builder;
    ir_function *f = b->f;
    int mark = b->shared_used;
    bool copies = p->factors[SIDE_M].is_copied || p->factors[SIDE_N].is_copied;
    supply supplies[SIDE_COUNT], *const last = &supplies[SIDE_COUNT - 1];
    for (int side = 0; side < SIDE_COUNT; side++) {
        supply *s = &supplies[side];
        *s = (supply){.product = p, .factor = &p->factors[side], .tile = tile[side]};
        s->buffers = gpu_shared(b, p->staged_dtype, (int64_t)p->buffers * slice_elements(s));
        share_out(s);
        if (s->factor->is_copied) aim_copies(s, first);
    }

    ir_value slices = ir_with_int(f, OP_MAX, ir_sub(f, end, first), 0);
    ir_value turn = ir_repeat(f, gpu_plus(f, slices, p->buffers - 1)), fetches = ir_less(f, turn, slices);
    ir_value slice = ir_with_int(f, OP_MAX, ir_min(f, ir_add(f, first, turn), gpu_plus(f, end, -1)), 0);
    if (copies) gpu_emit(b, IR_COPY_WAIT, (ir_type){0}, NULL, (uint64_t)p->buffers - 2);
    ir_barrier(f);

    ir_if(f, fetches);
    for (const supply *s = supplies; s <= last; s++) {
        if (s->factor->is_copied)
            copy(s, slice, buffer_of(s, turn));
        else
            evaluate(s, slice);
    }
    ir_end(f);
    if (copies) gpu_emit(b, IR_COPY_GROUP, (ir_type){0}, NULL, 0);

    ir_if(f, ir_binary(f, OP_LE, ir_int(f, p->buffers - 1), turn));
    ir_value oldest = gpu_plus(f, turn, 1), of_m = buffer_of(&supplies[SIDE_M], oldest);
    engine_multiply(p, (ir_value[]){of_m, buffer_of(&supplies[SIDE_N], oldest)});
    ir_end(f);

    ir_if(f, fetches);
    for (const supply *s = supplies; s <= last; s++)
        if (!s->factor->is_copied) put_down(s, buffer_of(s, turn));
    ir_end(f);
    ir_end(f);
    ir_barrier(f);
    b->shared_used = mark;
}
