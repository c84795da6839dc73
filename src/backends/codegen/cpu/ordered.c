/* The stages whose inner axes are taken in order: scans, sorts and scatters. Vectors, where they
 * help, lie across those axes. */
#include "backends/codegen/cpu/ordered.h"

/* The outer axis along which the stage stores neighbours, if there is one. */
static int axis_across(const analysis *s) {
    uint32_t contiguous = analysis_access(s, &s->stage->stores[0].access).unit & s->outer;
    for (int axis = s->stage->outer_count - 1; axis >= 0; axis--)
        if (contiguous & axis_bit(axis) && s->bound[axis] > 1) return axis;
    return NO_AXIS;
}

/* Opens the loops over tiles and over their outer axes, all but the one across. Gives the tile. */
static region begin(lowering *l, point *p, const region *r, int across, axis_list *loops) {
    const analysis *s = l->analysis;
    ir_function *f = l->f;
    int64_t work = analysis_size(s, s->inner) * analysis_work(s, STORES);
    axis_list outer = axes_ending_with(s->outer, across);
    int64_t fewest = across == NO_AXIS ? 1 : l->speed->ordered.min_width;
    region tile = lowering_tiles(l, p, r, &outer, greater(l->speed->threads.ordered_work / work, fewest));
    ir_if(f, region_filled(p, s->inner));
    p->anchor = ir_anchor(f);
    *loops = axes_in(s->outer & ~axis_bit(across));
    region_enter(p, &tile, loops);
    return tile;
}

static void end(const point *p, const axis_list *loops) {
    region_leave(p, loops);
    ir_end(p->f);
    ir_end(p->f);
}

void lower_scatter(lowering *l, point *p, const region *r) {
    const analysis *s = l->analysis;
    int across = axis_across(s);
    axis_list loops, inner = axes_in(s->inner);
    region tile = begin(l, p, r, across, &loops);
    region_enter(p, &tile, &inner);
    for (sweep v = sweep_start(p, &tile, across, analysis_lanes(s, across), 1); sweep_next(&v);) point_store_all(p);
    region_leave(p, &inner);
    end(p, &loops);
}

/* One scan for each lane, in order along the inner axis. */
static void accumulate(const analysis *s, point *p, const region *tile) {
    ir_function *f = p->f;
    const kernel_value *fold = &s->stage->values[s->fold];
    ty_dtype wide = stage_accumulator(s->stage);
    partial total = partial_variable(f, arithmetic_identity(f, fold->op, wide, p->lanes));
    axis_list inner = axes_in(s->inner);
    region_enter(p, tile, &inner);
    partial term = {arithmetic_cast(f, p->target, point_value(p, fold->operands[0]), wide),
                    total.position ? p->positions[s->stage->outer_count] : IR_NONE};
    partial next = arithmetic_combine(f, fold->op, partial_get(f, total), term);
    partial_set(f, total, next);
    point result = *p;
    point_substitute(&result, s->fold,
                     next.position ? next.position : arithmetic_cast(f, p->target, next.value, fold->dtype), NULL);
    point_store_all(&result);
    region_leave(p, &inner);
}

/* An integer whose low `bits` bits, taken as unsigned, are in the order of the values. */
static ir_value sort_key(const point *p, ir_value x, int *bits) {
    ir_function *f = p->f;
    if (dtype_is_narrow_float(ir_dtype(f, x))) x = arithmetic_cast(f, p->target, x, TY_F32);
    ty_dtype dtype = ir_dtype(f, x);
    *bits = 8 * (int)dtype_size(dtype);
    ir_value top = ir_const(f, ir_vector(TY_I64, 1), UINT64_C(1) << (*bits - 1));
    if (!dtype_is_float(dtype)) {
        ir_value whole = ir_cast(f, x, TY_I64);
        return dtype_is_signed_integer(dtype) ? ir_binary(f, OP_XOR, whole, top) : whole;
    }
    ir_value without_minus_zero = ir_with_float(f, OP_ADD, x, 0);
    ir_value whole = ir_cast(f, ir_bitcast(f, without_minus_zero, dtype == TY_F32 ? TY_I32 : TY_I64), TY_I64);
    ir_value key = ir_binary(f, OP_XOR, whole, ir_binary(f, OP_OR, ir_with_int(f, OP_SHR, whole, 63), top));
    return ir_select(f, ir_binary(f, OP_NE, x, x), ir_int(f, -1), key);
}

/* An entry is a key followed by its position. */
static ir_value entry_at(ir_function *f, ir_value entries, ir_value index) {
    return ir_offset(f, entries, ir_with_int(f, OP_MUL, index, 2));
}

/* Gives counts[digit]++, for the digit of the entry's key at `shift`. */
static ir_value count_digit(ir_function *f, ir_value counts, ir_value entry, ir_value shift, int64_t radix) {
    ir_value digit = ir_with_int(f, OP_AND, ir_binary(f, OP_SHR, ir_read(f, entry, ir_int(f, 0)), shift), radix - 1);
    ir_value before = ir_read(f, counts, digit);
    ir_write(f, counts, digit, ir_with_int(f, OP_ADD, before, 1));
    return before;
}

/* One stable pass of a radix sort. */
static void distribute(lowering *l, ir_value from, ir_value to, ir_value length, ir_value shift, int64_t radix) {
    ir_function *f = l->f;
    ir_value counts = lowering_private(l, TY_I64, radix), start = ir_variable(f, ir_int(f, 0));
    ir_write(f, counts, ir_repeat(f, ir_int(f, radix)), ir_int(f, 0));
    ir_end(f);
    count_digit(f, counts, entry_at(f, from, ir_repeat(f, length)), shift, radix);
    ir_end(f);

    ir_value digit = ir_repeat(f, ir_int(f, radix)), count = ir_read(f, counts, digit), here = ir_get(f, start);
    ir_write(f, counts, digit, here);
    ir_set(f, start, ir_add(f, here, count));
    ir_end(f);

    ir_value entry = entry_at(f, from, ir_repeat(f, length));
    ir_value destination = entry_at(f, to, count_digit(f, counts, entry, shift, radix));
    ir_store(f, destination, ir_load(f, entry, 2, IR_NONE, IR_NONE), IR_NONE);
    ir_end(f);
}

/* An LSD radix sort, whose passes alternate between the two halves of the thread's private memory. A short line takes
 * 4-bit digits, so that clearing and summing the counts does not outweigh it. */
static void sort(lowering *l, point *p, const region *tile) {
    const analysis *s = l->analysis;
    ir_function *f = p->f;
    int axis = s->stage->outer_count, bits, digit_bits = s->size[axis] > l->speed->ordered.short_row ? 8 : 4;
    ir_value length = tile->count[axis], memory = ir_retype(f, ir_input(f, IR_INPUT_PRIVATE), ir_pointer(TY_I64));
    ir_value entry = entry_at(f, memory, p->positions[axis] = ir_repeat(f, length));
    ir_write(f, entry, ir_int(f, 0), sort_key(p, point_value(p, s->stage->values[s->fold].operands[0]), &bits));
    ir_write(f, entry, ir_int(f, 1), p->positions[axis]);
    ir_end(f);

    int passes = bits / digit_bits;
    ir_value pass = ir_repeat(f, ir_int(f, passes)), side = ir_mul(f, ir_with_int(f, OP_AND, pass, 1), length);
    ir_value from = entry_at(f, memory, side), to = entry_at(f, memory, ir_sub(f, length, side));
    distribute(l, from, to, length, ir_with_int(f, OP_MUL, pass, digit_bits), 1 << digit_bits);
    ir_end(f);

    point result = *p;
    result.positions[axis] = ir_repeat(f, length);
    entry = entry_at(f, entry_at(f, memory, ir_with_int(f, OP_MUL, length, passes % 2)), result.positions[axis]);
    point_substitute(&result, s->fold, ir_read(f, entry, ir_int(f, 1)), NULL);
    point_store_all(&result);
    ir_end(f);
}

void lower_scan(lowering *l, point *p, const region *r) {
    const analysis *s = l->analysis;
    bool sorts = s->stage->values[s->fold].op == OP_ARGSORT;
    int across = sorts ? NO_AXIS : axis_across(s);
    axis_list loops;
    region tile = begin(l, p, r, across, &loops);
    if (sorts)
        sort(l, p, &tile);
    else
        for (sweep v = sweep_start(p, &tile, across, analysis_lanes(s, across), 1); sweep_next(&v);)
            accumulate(s, p, &tile);
    end(p, &loops);
}
