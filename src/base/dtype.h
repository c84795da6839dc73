/* Facts about the dtypes. All but dtype_valid take only valid ones. */
#ifndef TARRY_BASE_DTYPE_H
#define TARRY_BASE_DTYPE_H

#include <tarry/types.h>

#define DTYPE_COUNT 13

static inline bool dtype_valid(ty_dtype d) { return (unsigned)d < DTYPE_COUNT; }
static inline bool dtype_is_float(ty_dtype d) { return d >= TY_F16; }
static inline bool dtype_is_narrow_float(ty_dtype d) { return d == TY_F16 || d == TY_BF16; }
static inline bool dtype_is_signed_integer(ty_dtype d) { return d >= TY_I8 && d <= TY_I64; }
static inline bool dtype_is_unsigned_integer(ty_dtype d) { return d >= TY_U8 && d <= TY_U64; }
static inline bool dtype_is_integer(ty_dtype d) { return d >= TY_I8 && d <= TY_U64; }

static inline size_t dtype_size(ty_dtype d) {
    static const unsigned char sizes[DTYPE_COUNT] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
    return sizes[d];
}

const char *dtype_name(ty_dtype d);
/* Records TY_ERROR_DTYPE for a value that is no dtype. */
bool dtype_check(ty_dtype d);

#endif
