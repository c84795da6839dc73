#include "lazy/ops/promote.h"

#include <math.h>

typedef enum kind { KIND_BOOL, KIND_INTEGER, KIND_FLOAT } kind;
typedef enum priority { PRIORITY_AXES, PRIORITY_RANK_0, PRIORITY_WEAK, PRIORITY_COUNT } priority;

static kind kind_of(ty_dtype dtype) {
    return dtype == TY_BOOL ? KIND_BOOL : dtype_is_float(dtype) ? KIND_FLOAT : KIND_INTEGER;
}

static priority priority_of(const node *x) {
    return x->weak ? PRIORITY_WEAK : x->rank ? PRIORITY_AXES : PRIORITY_RANK_0;
}

/* The smallest signed dtype that holds both. */
static bool promote_mixed_signs(ty_dtype with_sign, ty_dtype without, ty_dtype *result) {
    if (without == TY_U64)
        return error_false(TY_ERROR_DTYPE, "no dtype holds both %s and u64; cast one of them", dtype_name(with_sign));
    ty_dtype twice_as_wide = without == TY_U8 ? TY_I16 : without == TY_U16 ? TY_I32 : TY_I64;
    *result = dtype_size(with_sign) > dtype_size(without) ? with_sign : twice_as_wide;
    return true;
}

bool promote_types(ty_dtype a, ty_dtype b, ty_dtype *result) {
    if (kind_of(a) != kind_of(b)) {
        *result = kind_of(a) > kind_of(b) ? a : b;
    } else if (dtype_is_signed_integer(a) != dtype_is_signed_integer(b)) {
        return dtype_is_signed_integer(a) ? promote_mixed_signs(a, b, result) : promote_mixed_signs(b, a, result);
    } else if (a != b && dtype_size(a) == dtype_size(b)) {
        *result = TY_F32; /* f16 and bf16 */
    } else {
        *result = dtype_size(a) > dtype_size(b) ? a : b;
    }
    return true;
}

bool promote_dtype(node *const *operands, size_t count, ty_dtype *result) {
    ty_dtype dtypes[PRIORITY_COUNT] = {TY_BOOL, TY_BOOL, TY_BOOL};
    bool all_weak = true;
    for (size_t i = 0; i < count; i++) {
        if (!operands[i]) return false;
        ty_dtype *peers = &dtypes[priority_of(operands[i])];
        if (!promote_types(*peers, operands[i]->dtype, peers)) return false;
        all_weak &= operands[i]->weak;
    }
    if (!all_weak && dtype_is_float(dtypes[PRIORITY_WEAK])) dtypes[PRIORITY_WEAK] = TY_F32;
    *result = dtypes[PRIORITY_AXES];
    for (int p = PRIORITY_RANK_0; p < PRIORITY_COUNT; p++)
        if (kind_of(dtypes[p]) > kind_of(*result)) *result = dtypes[p];
    return true;
}

bool promote_can_write(ty_dtype from, ty_dtype to) { return kind_of(from) <= kind_of(to); }

bool promote_broadcast(node **operands, size_t count) {
    bool same = true;
    for (size_t i = 0; i < count; i++) {
        if (!operands[i]) return false;
        same &= node_same_shape(operands[i], operands[0]);
    }
    if (same) return true;
    ty_dims common = node_shape(operands[0]);
    for (size_t i = 1; i < count; i++) {
        if (operands[i]->rank == 0) continue;
        ty_dims shape = node_shape(operands[i]);
        if (!shape_broadcast(&common, &shape, &common)) return false;
    }
    for (size_t i = 0; i < count; i++) {
        operands[i] = node_expand(operands[i], &common);
        if (!operands[i]) return false;
    }
    return true;
}

bool promote_operands(node **operands, size_t count, ty_dtype dtype) {
    bool all_weak = true;
    for (size_t i = 0; i < count; i++) all_weak &= operands[i] && operands[i]->weak;
    for (size_t i = 0; i < count; i++) {
        if (!all_weak)
            operands[i] = node_cast(operands[i], dtype);
        else if (operands[i]->dtype != dtype)
            operands[i] = node_weaken(node_cast(operands[i], dtype));
    }
    return promote_broadcast(operands, count);
}

node *promote_widen(node *x) { return x && dtype_is_narrow_float(x->dtype) ? node_cast(x, TY_F32) : x; }

bool promote_operands_wide(node **operands, size_t count, ty_dtype *dtype) {
    return promote_dtype(operands, count, dtype) && promote_operands(operands, count, promote_wide_dtype(*dtype));
}

node *promote_to_float(node *x) {
    if (!x || dtype_is_float(x->dtype)) return x;
    return x->weak ? node_weaken(node_cast(x, TY_F64)) : node_cast(x, TY_F32);
}

node *promote_like(node *x, const node *like) { return like ? node_cast(x, like->dtype) : NULL; }

node *promote_settle(node *x) { return x && x->weak ? node_cast(x, dtype_is_float(x->dtype) ? TY_F32 : x->dtype) : x; }

/* As in PyTorch, a negative integer may wrap into an unsigned dtype, so that -1 sets every bit. */
static bool number_fits(const node *number, ty_dtype dtype) {
    double value = scalar_to_double(number->attributes.bits, number->dtype);
    if (dtype == TY_BOOL) return true;
    if (dtype_is_float(dtype))
        return !isfinite(value) || isfinite(scalar_to_double(scalar_from_double(value, dtype), dtype));
    if (number->dtype == TY_I64 && dtype_size(dtype) == sizeof(int64_t)) return true;
    double high = scalar_to_double(scalar_highest(dtype), dtype), low = scalar_to_double(scalar_lowest(dtype), dtype);
    if (low == 0 && number->dtype == TY_I64) low = -high;
    return value >= low && value <= high;
}

node *promote_fill(node *value, ty_dtype dtype) {
    if (!value) return NULL;
    ty_dims shape = node_shape(value);
    if (value->rank != 0)
        return error_null(TY_ERROR_SHAPE, "the value has shape %s, but must have rank 0", shape_name(&shape).text);
    if (!value->weak || !node_is_uniform(value) || number_fits(value, dtype)) return node_cast(value, dtype);
    text number = {0};
    text_append_float(&number, scalar_to_double(value->attributes.bits, value->dtype), 'g', 15);
    error_set(TY_ERROR_ARGUMENT, "the value %s is beyond the range of %s", number.failed ? "given" : number.bytes,
              dtype_name(dtype));
    text_free(&number);
    return NULL;
}

node *promote_require_float(node *x) {
    if (!x || dtype_is_float(x->dtype)) return x;
    return error_null(TY_ERROR_DTYPE, "expected a float dtype, but got %s; ty_cast converts it", dtype_name(x->dtype));
}

node *promote_require_number(node *x) {
    if (!x || x->dtype != TY_BOOL) return x;
    return error_null(TY_ERROR_DTYPE, "expected an integer or a float dtype, but got bool; ty_cast converts it");
}
