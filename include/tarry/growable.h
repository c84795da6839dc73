/* Tensors that grow along one axis. To every other call they are ordinary tensors of their current length. */
#ifndef TARRY_GROWABLE_H
#define TARRY_GROWABLE_H

#include <tarry/types.h>

TY_BEGIN_DECLS

typedef struct ty_growable_options {
    uint32_t version;
    /* The first rows, as for ty_push; NULL for none. */
    ty_tensor *rows;
    /* Or this many rows of `fill`. */
    int64_t length;
    double fill;
} ty_growable_options;

/* No rows. */
static inline ty_growable_options ty_growable_defaults(void) {
    ty_growable_options options = {1, NULL, 0, 0.0};
    return options;
}

/* Length 0 unless the options give initial rows; shape.at[axis] is the first capacity. */
TY_API ty_tensor *ty_growable(ty_dims shape, int axis, ty_dtype dtype, const ty_growable_options *options);
/* Appends rows, cast as by ty_copy_, in amortised time in their number. One row may come without the growing axis. */
TY_API TY_CHECKED ty_status ty_push(ty_tensor *growable, ty_tensor *rows);
/* Makes room for `capacity` rows in all. */
TY_API TY_CHECKED ty_status ty_reserve(ty_tensor *growable, int64_t capacity);
/* Drops the rows from `length` on, and keeps the capacity. */
TY_API TY_CHECKED ty_status ty_truncate(ty_tensor *growable, int64_t length);
/* The rows that fit without moving; -1 for a tensor that is not growable. */
TY_API int64_t ty_capacity(const ty_tensor *t);
/* The axis that grows; -1 for a tensor that is not growable. */
TY_API int ty_growable_axis(const ty_tensor *t);

TY_END_DECLS

#endif
