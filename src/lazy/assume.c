#include "lazy/assume.h"

static _Thread_local assumption_log *current;

assumption_log *assume_use_log(assumption_log *log) {
    assumption_log *old = current;
    current = log;
    return old;
}

sym size_hint(sym size) {
    if (sym_is_constant(size) || !current || !sym_is_known(size, current->hints, current->hint_count)) return size;
    int64_t value = sym_evaluate(size, current->hints);
    return sym_is_constant(value) ? value : size;
}

/* Whether a > b in this call. */
static bool is_refuted(sym a, sym b) { return sym_lt(b, a) || sym_lt(size_hint(b), size_hint(a)); }

bool assume_at_most_as(sym low, sym high, const char *what) {
    if (sym_le(low, high)) return true;
    if (!current || is_refuted(low, high)) return false;
    assumption_kind kind = size_has_hint(low) && size_has_hint(high) ? ASSUMPTION_CONDITION : ASSUMPTION_GUARD;
    return current->record(&(assumption){kind, low, high, what});
}

bool assume_equal_symbolic(sym a, sym b) {
    const char *what = "one of two sizes that must be equal";
    return !is_refuted(a, b) && !is_refuted(b, a) && assume_at_most_as(a, b, what) && assume_at_most_as(b, a, what);
}

bool assume_different(sym a, sym b) {
    if (a == b || (sym_is_constant(a) && sym_is_constant(b))) return a != b;
    if (sym_lt(a, b) || sym_lt(b, a)) return true;
    sym distance = sym_max(sym_sub(a, b), sym_sub(b, a));
    return assume_at_most_as(1, distance, "the least distance between two sizes that must differ");
}

bool assume_divides(sym b, sym a, sym *quotient) {
    if (sym_divides(b, a, quotient)) return true;
    sym whole = sym_max(sym_floor_div(a, b), 0);
    if (quotient) *quotient = whole;
    return assume_equal(sym_mul(whole, b), a);
}

sym decide_negative(sym size) {
    return size_has_hint(size) ? decide_less(size, 0) : sym_min(sym_max(sym_sub(0, size), 0), 1);
}

sym size_specialise(sym size) {
    sym value = size_hint(size);
    if (sym_is_constant(value)) return assume_equal(size, value) ? value : SYM_INVALID;
    if (size != SYM_INVALID)
        error_set(TY_ERROR_STATE, "a size that depends on a tensor's values cannot be read on the host while a "
                                  "function is traced");
    return SYM_INVALID;
}

int64_t size_high_now(sym size) {
    return current ? sym_high_given(size, current->hints, current->hint_count) : sym_high(size);
}

int64_t assume_bound(sym size) {
    int64_t bound = 1 << 10;
    if (sym_high(size) < SIZE_UNBOUNDED || size_high_now(size) >= SIZE_UNBOUNDED || !size_has_hint(size))
        return sym_high(size);
    while (bound < size_hint(size)) bound <<= 5;
    return assume_at_most(size, bound) ? bound : sym_high(size);
}

void assume_prefer(sym low, sym high) {
    if (current && !sym_le(low, high) && size_has_hint(low) && size_has_hint(high))
        current->record(&(assumption){ASSUMPTION_PREFERENCE, low, high, NULL});
}
