/* Windows that slide over a tensor's last axes, as views, and their transposes, which are gathers too. */
#ifndef TARRY_LAZY_OPS_WINDOW_H
#define TARRY_LAZY_OPS_WINDOW_H

#include "lazy/node.h"

#define WINDOW_MAX_RANK 3

/* Tap t of window i reads position i * stride + t * dilation - before, or padding if there is no such position. */
typedef struct window_axis {
    int64_t taps, stride, dilation, before;
    int64_t after; /* the padding that was asked for at the end */
    sym extent;    /* of the input */
    sym count;     /* of windows */
} window_axis;

/* All int64_t, so that a composite can keep it as its arguments. */
typedef struct window {
    int64_t rank;
    window_axis axes[WINDOW_MAX_RANK];
} window;

/* Whether x is (batch, channels, extents...) for so many extents, with or without its batch axis. */
bool window_rank_fits(const node *x, int64_t rank);
/* Sets the extents and the counts from such an x. */
bool window_fit(window *w, const node *x, bool ceil_mode);
/* The same for a transposed convolution, where x has a value for each window, and the extents are those of the result:
 * the least that have so many windows, plus `extra`, which has a value for each axis. */
bool window_fit_transposed(window *w, const node *x, const int64_t *extra);
ty_dims window_taps(const window *w);

/* A composite that remembers its window, and that window. */
node *window_composite(const composite *kind, node *decomposition, node *const *inputs, size_t count, const window *w);
window window_of(const node *self);

/* From (..., extents...) to (..., counts..., taps...), padded with the bits `fill`. */
node *window_view(node *x, const window *w, scalar fill);
/* im2col: from (..., channels, extents...) to (..., channels * taps, windows), padded with zeros. */
node *window_columns(node *x, const window *w);

/* The transpose sends a value for each window and tap to the position that the tap reads, and sums what arrives. It is
 * computed by polyphase decomposition. Along one axis, with stride s and no padding or dilation, write a position as
 * block * s + phase, and a tap as lag * s + phase. Then
 *
 *     result[block * s + phase] = sum over lag of value[window = block - lag, tap = lag * s + phase]
 *
 * which is a sum over windows again, with no term for a tap that does not arrive.
 *
 * From (..., counts...) to (..., 1..., blocks..., lags...), with zeros beyond the windows. */
node *window_by_block(node *per_window, const window *w);
/* From (..., taps...) to (..., phases..., 1..., lags...), with the bits `fill` where there is no such tap. */
node *window_by_phase(node *per_tap, const window *w, scalar fill);
/* From the sums, (..., phases..., blocks...), to (..., extents...). */
node *window_join(node *sums, const window *w);

/* The last `count` axes of a tensor of the rank. */
static inline axis_set window_last_axes(int rank, int64_t count) {
    return (((axis_set)1 << count) - 1) << (rank - count);
}

#endif
