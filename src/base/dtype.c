#include "base/dtype.h"

#include "base/error.h"

const char *dtype_name(ty_dtype d) {
    static const char *const names[DTYPE_COUNT] = {"bool", "i8",  "i16", "i32",  "i64", "u8", "u16",
                                                   "u32",  "u64", "f16", "bf16", "f32", "f64"};
    return names[d];
}

bool dtype_check(ty_dtype d) {
    return dtype_valid(d) || error_false(TY_ERROR_DTYPE, "%d is not a dtype: expected TY_BOOL (%d) to TY_F64 (%d)",
                                         (int)d, TY_BOOL, TY_F64);
}
