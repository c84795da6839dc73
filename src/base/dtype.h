/* Facts about the dtypes, from the rows of dtypes.def. All but dtype_valid and dtype_check take only valid ones. */
#ifndef TARRY_BASE_DTYPE_H
#define TARRY_BASE_DTYPE_H

#include <tarry/types.h>

enum {
    DTYPE_COUNT = 0
#define DTYPE(...) +1
#include "base/dtypes.def"
};

typedef enum dtype_kind { DTYPE_KIND_BOOL, DTYPE_KIND_SIGNED, DTYPE_KIND_UNSIGNED, DTYPE_KIND_FLOAT } dtype_kind;

static inline dtype_kind dtype_kind_of(ty_dtype d) {
    static const dtype_kind kinds[DTYPE_COUNT] = {
#define DTYPE(id, name, kind, ...) [TY_##id] = DTYPE_KIND_##kind,
#include "base/dtypes.def"
    };
    return kinds[d];
}

static inline size_t dtype_size(ty_dtype d) {
    static const unsigned char sizes[DTYPE_COUNT] = {
#define DTYPE(id, name, kind, bytes, ...) [TY_##id] = (bytes),
#include "base/dtypes.def"
    };
    return sizes[d];
}

static inline bool dtype_valid(ty_dtype d) { return (unsigned)d < DTYPE_COUNT; }
static inline bool dtype_is_float(ty_dtype d) { return dtype_kind_of(d) == DTYPE_KIND_FLOAT; }
static inline bool dtype_is_narrow_float(ty_dtype d) { return dtype_is_float(d) && dtype_size(d) < sizeof(float); }
static inline bool dtype_is_signed_integer(ty_dtype d) { return dtype_kind_of(d) == DTYPE_KIND_SIGNED; }
static inline bool dtype_is_unsigned_integer(ty_dtype d) { return dtype_kind_of(d) == DTYPE_KIND_UNSIGNED; }
static inline bool dtype_is_integer(ty_dtype d) { return dtype_is_signed_integer(d) || dtype_is_unsigned_integer(d); }

/* What each format and language calls a dtype. `npy` is NULL where NumPy has none, and `cuda` where `tarry` will do. */
typedef struct dtype_names {
    const char *tarry, *safetensors, *npy, *c, *llvm, *cuda;
} dtype_names;

const dtype_names *dtype_names_of(ty_dtype d);
static inline const char *dtype_name(ty_dtype d) { return dtype_names_of(d)->tarry; }

/* Records TY_ERROR_DTYPE for a value that is no dtype. */
bool dtype_check(ty_dtype d);

#endif
