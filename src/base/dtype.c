#include "base/dtype.h"

#include "base/error.h"

const dtype_names *dtype_names_of(ty_dtype d) {
    static const dtype_names names[DTYPE_COUNT] = {
#define DTYPE(id, name, kind, bytes, ...) [TY_##id] = {name, __VA_ARGS__},
#include "base/dtypes.def"
    };
    return &names[d];
}

/* A switch, so that a member of ty_dtype without a row fails the build. */
bool dtype_check(ty_dtype d) {
    static const char *const enumerators[DTYPE_COUNT] = {
#define DTYPE(id, ...) [TY_##id] = "TY_" #id,
#include "base/dtypes.def"
    };
    switch (d) {
#define DTYPE(id, ...) case TY_##id:
#include "base/dtypes.def"
        return true;
    }
    return error_false(TY_ERROR_DTYPE, "%d is not a dtype: expected %s (0) to %s (%d)", (int)d, enumerators[0],
                       enumerators[DTYPE_COUNT - 1], DTYPE_COUNT - 1);
}
