/* Branches and loops that depend on tensors.
 *
 * Outside a compiled function these run their bodies as C's `if` and loops would. Inside one, each body is traced once,
 * and every call decides afresh which branch to take and how often to go round.
 *
 * A body may read and write tensors that it captures, draw random numbers, and use these calls, 32 deep. Numbers such
 * as ty_int(0) that are carried or returned become tensors. On failure out[] holds error tensors. */
#ifndef TARRY_CONTROL_H
#define TARRY_CONTROL_H

#include <tarry/function.h>

TY_BEGIN_DECLS

/* Runs one of the bodies on the operands: the first if the predicate, of one element, is not zero. Both give the same
 * dtypes and ranks; an extent in which they differ becomes a size that depends on data. Outputs that both leave NULL,
 * at the end of out[], are NULL. */
TY_API TY_CHECKED ty_status ty_cond(ty_tensor *predicate, ty_body if_true, ty_body if_false, void *user,
                                    ty_tensor *const *operands, size_t count, ty_tensor **out, size_t outputs);

/* Replaces the `count` carried values by what `body` makes of them, for as long as the one output of `condition`, of
 * one element, is not zero. They keep their dtypes and shapes, and the last go to out[]. There is no gradient. */
TY_API TY_CHECKED ty_status ty_while_loop(ty_body condition, ty_body body, void *user, ty_tensor *const *carried,
                                          size_t count, ty_tensor **out);

typedef struct ty_scan_options {
    uint32_t version;
    /* The number of steps, which may be a dynamic size; or -1 for the extent of the xs. */
    int64_t length;
    /* Goes from the last row to the first. Each y still lies in the row of its x. */
    bool reverse;
    /* NULL, or a condition as for ty_while_loop, which may end a forward scan early. The ys then have a row for each
     * step that ran, and there is no gradient. */
    ty_body condition;
} ty_scan_options;

/* Forwards over all of the xs. */
static inline ty_scan_options ty_scan_defaults(void) {
    ty_scan_options options = {1, -1, false, NULL};
    return options;
}

/* Runs `step` once for each row, along axis 0, of the xs. It takes the carried values and then a row of each of the xs,
 * and gives the next carried values, of the same dtypes and shapes, and then `stacked` ys. out[] gets the last carried
 * values, and then each y of all the steps, stacked along a new axis 0. The last ys may be left NULL, as in ty_cond. */
TY_API TY_CHECKED ty_status ty_scan(ty_body step, void *user, ty_tensor *const *initial, size_t carried,
                                    ty_tensor *const *xs, size_t scanned, ty_tensor **out, size_t stacked,
                                    const ty_scan_options *options);

TY_END_DECLS

#endif
