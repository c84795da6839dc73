/* The types that every part of the API shares. */
#ifndef TARRY_TYPES_H
#define TARRY_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define TY_API __attribute__((visibility("default")))
#define TY_CHECKED __attribute__((warn_unused_result))
#else
#define TY_API
#define TY_CHECKED
#endif

#ifdef __cplusplus
#define TY_BEGIN_DECLS extern "C" {
#define TY_END_DECLS }
#else
#define TY_BEGIN_DECLS
#define TY_END_DECLS
#endif

TY_BEGIN_DECLS

/* The kind of a failure. ty_last_error() has the cause in words. */
typedef enum ty_status {
    TY_OK = 0,
    TY_ERROR_ARGUMENT = 1, /* a NULL, a bad option or a value that makes no sense */
    TY_ERROR_SHAPE = 2,    /* shapes or byte counts that do not fit together, or a size that overflows */
    TY_ERROR_DTYPE = 3,
    TY_ERROR_INDEX = 4, /* an index or an axis out of range */
    TY_ERROR_MEMORY = 5,
    TY_ERROR_BACKEND = 6,   /* a backend that is unknown, unusable or not that of the other operands */
    TY_ERROR_GRADIENT = 7,  /* a gradient that does not exist, or a write that would lose one */
    TY_ERROR_STATE = 8,     /* a call that is not allowed now: no open scope, or a host read in a trace */
    TY_ERROR_IO = 9,        /* the system refused to read or write a file */
    TY_ERROR_FORMAT = 10,   /* a file is not what it should be */
    TY_ERROR_INTERNAL = 11, /* a bug in Tarry */
    TY_ERROR_CANCELLED = 12 /* see tarry/cancel.h */
} ty_status;

typedef enum ty_dtype {
    TY_BOOL = 0,
    TY_I8 = 1,
    TY_I16 = 2,
    TY_I32 = 3,
    TY_I64 = 4,
    TY_U8 = 5,
    TY_U16 = 6,
    TY_U32 = 7,
    TY_U64 = 8,
    TY_F16 = 9,
    TY_BF16 = 10,
    TY_F32 = 11,
    TY_F64 = 12
} ty_dtype;

typedef enum ty_backend {
    TY_BACKEND_ANY = 0, /* of numbers such as ty_float(2), which combine with tensors of every backend */
    TY_BACKEND_CPU = 1, /* the reference interpreter */
    TY_BACKEND_LLVM = 2,
    TY_BACKEND_CUDA = 3
} ty_backend;

/* What ty_pad puts beyond the edge. */
typedef enum ty_pad_mode {
    TY_PAD_CONSTANT = 0,  /* v v | a b c */
    TY_PAD_REFLECT = 1,   /* c b | a b c */
    TY_PAD_REPLICATE = 2, /* a a | a b c */
    TY_PAD_CIRCULAR = 3   /* b c | a b c */
} ty_pad_mode;

/* How many neighbours along each axis make a sample: one, two or four. */
typedef enum ty_filter { TY_FILTER_NEAREST = 0, TY_FILTER_LINEAR = 1, TY_FILTER_CUBIC = 2 } ty_filter;

/* Where ty_resize puts position i of m new ones among n old ones, for the scale s. The names are ONNX's. */
typedef enum ty_coordinates {
    TY_COORDINATES_HALF_PIXEL = 0,           /* (i + 1/2) / s - 1/2 */
    TY_COORDINATES_HALF_PIXEL_SYMMETRIC = 1, /* the same, shifted so that the middles meet where m is not n s */
    TY_COORDINATES_PYTORCH_HALF_PIXEL = 2,   /* as the first, but 0 if m is 1 */
    TY_COORDINATES_ASYMMETRIC = 3,           /* i / s */
    TY_COORDINATES_ALIGN_CORNERS = 4,        /* i (n - 1) / (m - 1), or 0 if m is 1 */
    TY_COORDINATES_CROP_AND_RESIZE = 5,      /* the same across a region, or its middle if m is 1 */
    TY_COORDINATES_HALF_PIXEL_FOR_NN = 6     /* (i + 1/2) / s */
} ty_coordinates;

/* Which neighbour is the nearest. */
typedef enum ty_nearest {
    TY_NEAREST_ROUND_PREFER_FLOOR = 0,
    TY_NEAREST_ROUND_PREFER_CEIL = 1,
    TY_NEAREST_FLOOR = 2,
    TY_NEAREST_CEIL = 3
} ty_nearest;

/* How ty_scatter_reduce combines values. */
typedef enum ty_scatter_reduction {
    TY_SCATTER_SUM = 0,
    TY_SCATTER_PROD = 1,
    TY_SCATTER_MEAN = 2, /* of integers, rounded down */
    TY_SCATTER_AMAX = 3,
    TY_SCATTER_AMIN = 4
} ty_scatter_reduction;

typedef struct ty_tensor ty_tensor;

#define TY_MAX_RANK 16

/* As the stop of a slice: up to the end of the axis. */
#define TY_END INT64_MAX

/* A shape, or a list of axes. Rank -1 is TY_ALL, and rank -2 is the shape of an error tensor. */
typedef struct ty_dims {
    int rank;
    int64_t at[TY_MAX_RANK];
} ty_dims;

/* The first `count` values. More than TY_MAX_RANK make dims that every call refuses. */
TY_API ty_dims ty_dims_from(const int64_t *values, size_t count);

TY_END_DECLS

#ifdef __cplusplus
extern "C++" {
template <typename... Extents> constexpr ty_dims ty_dims_of(Extents... extents) {
    static_assert(sizeof...(extents) <= TY_MAX_RANK, "a ty_dims holds at most TY_MAX_RANK values");
    return ty_dims{static_cast<int>(sizeof...(extents)), {static_cast<int64_t>(extents)...}};
}
}
#define TY_DIMS(...) ty_dims_of(__VA_ARGS__)
#define TY_SCALAR (ty_dims{0, {0}})
#define TY_ALL (ty_dims{-1, {0}})
#else
#define TY_DIMS(...) ((ty_dims){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define TY_SCALAR ((ty_dims){0, {0}})
#define TY_ALL ((ty_dims){-1, {0}})
#endif

#endif
