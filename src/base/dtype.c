#include "base/dtype.h"

#include "base/error.h"

static const struct {
    const char *name;
    size_t size;
} dtypes[DTYPE_COUNT] = {
    [TY_BOOL] = {"bool", 1}, [TY_I8] = {"i8", 1},   [TY_I16] = {"i16", 2}, [TY_I32] = {"i32", 4}, [TY_I64] = {"i64", 8},
    [TY_U8] = {"u8", 1},     [TY_U16] = {"u16", 2}, [TY_U32] = {"u32", 4}, [TY_U64] = {"u64", 8}, [TY_F16] = {"f16", 2},
    [TY_BF16] = {"bf16", 2}, [TY_F32] = {"f32", 4}, [TY_F64] = {"f64", 8},
};

size_t dtype_size(ty_dtype d) { return dtypes[d].size; }

const char *dtype_name(ty_dtype d) { return dtypes[d].name; }

bool dtype_check(ty_dtype d) {
    return dtype_valid(d) || error_false(TY_ERROR_DTYPE, "%d is not a dtype: expected TY_BOOL (%d) to TY_F64 (%d)",
                                         (int)d, TY_BOOL, TY_F64);
}
