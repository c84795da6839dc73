#include "backends/codegen/ir/sizes.h"

/* The sum of two values within +-SATURATED fits in an i64. */
#define SATURATED (2 * SYM_LIMIT)

static ir_value saturate(ir_function *f, ir_value x) {
    return ir_with_int(f, OP_MIN, ir_with_int(f, OP_MAX, x, -SATURATED), SATURATED);
}

static ir_value magnitude(ir_function *f, ir_value x) { return ir_max(f, x, ir_with_int(f, OP_MUL, x, -1)); }

ir_value ir_saturating_add(ir_function *f, ir_value a, ir_value b) {
    a = saturate(f, a);
    return saturate(f, ir_add(f, a, saturate(f, b)));
}

/* |a * b| > SATURATED exactly when |a| > SATURATED / |b|. */
ir_value ir_saturating_mul(ir_function *f, ir_value a, ir_value b) {
    a = saturate(f, a);
    b = saturate(f, b);
    ir_value most = ir_div(f, ir_int(f, SATURATED), ir_with_int(f, OP_MAX, magnitude(f, b), 1));
    ir_value overflows = ir_less(f, most, magnitude(f, a));
    ir_value negative = ir_with_int(f, OP_LT, ir_binary(f, OP_XOR, a, b), 0);
    ir_value limit = ir_select(f, negative, ir_int(f, -SATURATED), ir_int(f, SATURATED));
    return ir_assume(f, ir_select(f, overflows, limit, ir_mul(f, a, b)), -SATURATED, SATURATED);
}

/* As sym_floor_div: a truncated quotient, less one if the remainder is negative; and 0 unless b > 0. */
static ir_value floor_div(ir_function *f, ir_value a, ir_value b) {
    ir_value divisor = ir_with_int(f, OP_MAX, b, 1);
    ir_value borrows = ir_with_int(f, OP_LT, ir_binary(f, OP_REM, a, divisor), 0);
    ir_value floored = ir_sub(f, ir_div(f, a, divisor), ir_cast(f, borrows, TY_I64));
    return ir_select(f, ir_with_int(f, OP_LE, b, 0), ir_int(f, 0), floored);
}

static ir_value slot_value(const ir_sizes *s, int64_t slot) {
    ir_value value = ir_load(s->f, ir_offset(s->f, s->slots, ir_int(s->f, slot)), 1, IR_NONE, s->anchor);
    return slot < s->bounded ? ir_assume(s->f, value, 0, s->bounds[slot]) : value;
}

static ir_value translate(ir_sizes *s, sym_parts parts) {
    if (parts.form == SYM_SYMBOL) return slot_value(s, parts.a);
    ir_value a = ir_size(s, parts.a), b = ir_size(s, parts.b);
    switch (parts.form) {
    case SYM_SUM: return ir_saturating_add(s->f, a, b);
    case SYM_PRODUCT: return ir_saturating_mul(s->f, a, b);
    case SYM_QUOTIENT: return floor_div(s->f, a, b);
    case SYM_MIN: return ir_min(s->f, a, b);
    case SYM_MAX: return ir_max(s->f, a, b);
    case SYM_SYMBOL: break;
    }
    return IR_NONE;
}

ir_value ir_size(ir_sizes *s, sym size) {
    s->f->failed |= size == SYM_INVALID;
    if (s->f->failed || sym_is_constant(size)) return ir_int(s->f, size);
    const int64_t *known = table_find(&s->known, &size, sizeof size);
    if (known) return (ir_value)*known;
    ir_value value = translate(s, sym_take_apart(size));
    s->f->failed |= !table_insert(&s->known, &size, sizeof size, value);
    return value;
}
