/* A handle is SYM_LIMIT + (position in the table of syms, low bits of the trace's id, checksum of those two). The
 * checksum catches h + 1, and the id a handle that has outlived its trace. What else C's arithmetic makes of a handle,
 * such as 2 * h, h / 2 or -h, is far beyond any real size, and is refused in a trace that has given out a handle. */
#include "frontend/tensor/size.h"

#include "base/integers.h"
#include "frontend/tensor/trace.h"

#include <inttypes.h>

enum { CHECKSUM_BITS = 22, TRACE_BITS = 60 - SYM_POSITION_BITS - CHECKSUM_BITS };

/* From here up to the neighbourhood of TY_END, a number is taken for a mangled handle. */
#define MANGLED_FROM ((int64_t)1 << 48)
#define MANGLED_TO (INT64_MAX - INT32_MAX)

static uint64_t low_bits(uint64_t x, int count) { return x & (((uint64_t)1 << count) - 1); }

static int64_t handle_of(uint64_t payload) {
    uint64_t checksum = low_bits(hash_bytes(&payload, sizeof payload, 0), CHECKSUM_BITS);
    return SYM_LIMIT + (int64_t)(payload << CHECKSUM_BITS | checksum);
}

static uint64_t payload_of(int64_t handle) { return (uint64_t)(handle - SYM_LIMIT) >> CHECKSUM_BITS; }

static bool is_intact(int64_t given) {
    return given > SYM_LIMIT && given < 2 * SYM_LIMIT && handle_of(payload_of(given)) == given;
}

int64_t size_publish(sym size) {
    if (sym_is_constant(size) || size == SYM_INVALID) return size;
    trace_current()->gave_handles = true;
    return handle_of((uint64_t)(size - SYM_LIMIT) << TRACE_BITS | low_bits(trace_id(), TRACE_BITS));
}

int64_t size_end_call(call *c, sym size) {
    return call_end(c, size == SYM_INVALID ? error_status() : TY_OK) == TY_OK ? size_publish(size) : SYM_INVALID;
}

bool size_is_handle(int64_t given) {
    if ((given > -MANGLED_FROM && given < MANGLED_FROM) || given > MANGLED_TO || given < -MANGLED_TO) return false;
    return is_intact(given) || (trace_id() && trace_current()->gave_handles);
}

sym size_accept(int64_t given) {
    if (!size_is_handle(given)) return sym_constant(given);
    if (!is_intact(given)) {
        error_set(TY_ERROR_ARGUMENT,
                  "%" PRId64 " is no size: C's arithmetic does not work on a dynamic size, so use ty_sym_add, "
                  "ty_sym_mul and the other calls of tarry/sizes.h",
                  given);
        return SYM_INVALID;
    }
    uint64_t payload = payload_of(given), position = payload >> TRACE_BITS;
    sym size = SYM_LIMIT + (int64_t)position;
    bool is_current = trace_id() && low_bits(payload ^ trace_id(), TRACE_BITS) == 0;
    if (is_current && sym_is_handle(size) && sym_last_slot(size) < trace_current()->slot_count) {
        if (trace_has_size(size)) return size;
        error_set(TY_ERROR_STATE, CONTROL_ESCAPE_MESSAGE);
        return SYM_INVALID;
    }
    error_set(TY_ERROR_STATE, "a dynamic size has no value outside the trace that made it; ty_sym_value gives a number "
                              "that lasts");
    return SYM_INVALID;
}

sym size_accept_saturated(int64_t given) {
    return size_is_handle(given) ? size_accept(given) : clamped(given, -SYM_LIMIT, SYM_LIMIT);
}

bool size_accept_fixed(int64_t *given) {
    if (!size_is_handle(*given)) return true;
    *given = size_specialise(size_accept(*given));
    return *given != SYM_INVALID;
}

bool size_accept_number(int64_t *given) { return !is_intact(*given) || size_accept_fixed(given); }

bool size_accept_fixed_dims(ty_dims *given) {
    for (int i = 0; i < given->rank && i < TY_MAX_RANK; i++)
        if (!size_accept_fixed(&given->at[i])) return false;
    return true;
}

sym size_as_extent(sym size, sym limit) {
    if (sym_is_constant(size) || size == SYM_INVALID) return size;
    if (!assume_at_most_as(sym_sub(0, size), 0, "the negation of an extent"))
        return size_has_hint(size) ? size_specialise(size) : sym_high(size);
    if (size_has_hint(size) || size_high_now(size) < SIZE_UNBOUNDED) return sym_max(size, 0);
    sym extent = trace_extent_of(size, limit);
    if (extent == SYM_INVALID || size_high_now(extent) < SIZE_UNBOUNDED)
        return assume_at_most_as(size, size_ceiling(extent), "an extent") ? extent : SYM_INVALID;
    error_set(TY_ERROR_SHAPE, "an extent that depends on a tensor's values needs a bound, by which its memory is laid "
                              "out; clamp the tensor, or take the minimum of the size and a number");
    return SYM_INVALID;
}

bool size_accept_count(int64_t *given, sym limit) {
    if (*given < 0 && !size_is_handle(*given)) return true;
    *given = size_as_extent(size_accept(*given), limit);
    return *given != SYM_INVALID;
}

bool size_accept_extents(ty_dims *shape, sym limit) {
    ty_dims plain = *shape;
    bool too_large = false;
    for (int i = 0; i < shape->rank && i < TY_MAX_RANK; i++) {
        if (!size_is_handle(shape->at[i])) {
            too_large |= !sym_is_constant(shape->at[i]);
            continue;
        }
        plain.at[i] = 1;
        shape->at[i] = size_as_extent(size_accept(shape->at[i]), limit);
        if (shape->at[i] == SYM_INVALID) return false;
    }
    return !too_large || shape_check(&plain);
}

bool size_accept_shape(ty_dims *shape) { return size_accept_extents(shape, SYM_LIMIT) && shape_check_symbolic(shape); }
