/* The public Fourier transforms and windows. */
#include <tarry/fft.h>

#include "frontend/tensor/size.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/fourier.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/operand.h"
#include "lazy/ops/padding.h"
#include "lazy/ops/promote.h"

static bool holds_pairs(const node *x) {
    if (x->rank >= 2 && assume_equal(x->extents[x->rank - 1], 2)) return true;
    ty_dims shape = node_shape(x);
    return error_false(TY_ERROR_SHAPE,
                       "the input has shape %s, but must be complex: an axis to transform, and a last one of 2 for the "
                       "real and imaginary parts",
                       shape_name(&shape).text);
}

static bool is_length(sym n, const char *role) {
    if (assume_at_most(1, n) && assume_at_most(n, FOURIER_LENGTH_LIMIT)) return true;
    return error_false(TY_ERROR_ARGUMENT, "%s is %s, but must be from 1 to 2^29", role, extent_name(n).text);
}

static node *along_axis(node *x, fourier_transform t, int axis, ty_fft_norm norm) {
    bool takes_pairs = t.inverse || !t.real;
    if ((unsigned)norm > TY_FFT_ORTHO) return error_null(TY_ERROR_ARGUMENT, "%d is no ty_fft_norm", (int)norm);
    if (!(takes_pairs ? holds_pairs(x) : operand_has_rank(x, 1, TY_MAX_RANK, "input"))) return NULL;
    int last = x->rank - 1 - takes_pairs;
    if (!axis_resolve(axis, last + 1, &axis) || !size_accept_count(&t.length, SYM_LIMIT)) return NULL;
    sym extent = x->extents[axis];
    if (t.length == -1) t.length = t.real && t.inverse ? sym_max(sym_mul(sym_sub(extent, 1), 2), 0) : extent;
    if (!is_length(t.length, "the length")) return NULL;
    t.root_divisions = norm == TY_FFT_ORTHO ? 1 : (norm == TY_FFT_BACKWARD) == t.inverse ? 2 : 0;
    ty_dims shape = node_shape(x);
    if (takes_pairs) shape.at[last + 1] = 2;
    node *lines = move_axis(node_conform(x, &shape), axis, last);
    return lines ? move_axis(fourier_apply(lines, &t), last, axis) : NULL;
}

static ty_tensor *transform(const char *name, ty_tensor *x, fourier_transform t, int axis, ty_fft_norm norm) {
    call c = call_begin(name);
    node *input = call_input(&c, x);
    return call_result(&c, input ? along_axis(input, t, axis, norm) : NULL);
}

ty_tensor *ty_fft(ty_tensor *x, int64_t n, int axis, ty_fft_norm norm) {
    return transform("fft", x, (fourier_transform){.length = n}, axis, norm);
}

ty_tensor *ty_ifft(ty_tensor *x, int64_t n, int axis, ty_fft_norm norm) {
    return transform("ifft", x, (fourier_transform){.length = n, .inverse = true}, axis, norm);
}

ty_tensor *ty_rfft(ty_tensor *x, int64_t n, int axis, ty_fft_norm norm) {
    return transform("rfft", x, (fourier_transform){.length = n, .real = true}, axis, norm);
}

ty_tensor *ty_irfft(ty_tensor *x, int64_t n, int axis, ty_fft_norm norm) {
    return transform("irfft", x, (fourier_transform){.length = n, .inverse = true, .real = true}, axis, norm);
}

/* x with so much padding at the ends of its last axis. */
static node *padded(node *x, sym front, sym back, ty_pad_mode pad_mode) {
    if ((unsigned)pad_mode > TY_PAD_CIRCULAR)
        return error_null(TY_ERROR_ARGUMENT, "%d is no ty_pad_mode", (int)pad_mode);
    sym before[TY_MAX_RANK] = {0}, after[TY_MAX_RANK] = {0}, least = padding_least_extent(front, back, pad_mode);
    before[x->rank - 1] = front;
    after[x->rank - 1] = back;
    if (!assume_at_most(least, x->extents[x->rank - 1]))
        return error_null(TY_ERROR_SHAPE, "there are %s samples, but centring the frames needs at least %s",
                          extent_name(x->extents[x->rank - 1]).text, extent_name(least).text);
    return padding_apply(x, before, after, pad_mode, literal_zeros(&TY_SCALAR, x->dtype));
}

/* As (..., frames, n). */
static node *frames_of(node *x, int64_t n, int64_t hop) {
    if (!x) return NULL;
    int last = x->rank - 1;
    if (!assume_at_most(n, x->extents[last]))
        return error_null(TY_ERROR_SHAPE, "there are %s samples, but a frame needs %s",
                          extent_name(x->extents[last]).text, extent_name(n).text);
    ty_dims shape = node_shape(x);
    layout view = layout_dense(&shape);
    layout_slice(&view, last, 0, sym_floor_div(sym_max(sym_add(shape.at[last], hop - n), 0), hop), hop);
    return layout_insert_axis(&view, last + 1, n, 1) ? node_view(x, &view) : NULL;
}

static node *windowed(node *frames, node *window, int64_t n) {
    if (!frames || !window) return frames;
    if (!operand_has_rank(promote_require_float(window), 1, 1, "window")) return NULL;
    if (!assume_at_most(window->count, n))
        return error_null(TY_ERROR_SHAPE, "the window has %s elements, which is more than n_fft, %s",
                          extent_name(window->count).text, extent_name(n).text);
    sym spare = sym_max(sym_sub(n, window->count), 0), front = sym_floor_div(spare, 2);
    node *whole = padded(promote_like(window, frames), front, sym_max(sym_sub(spare, front), 0), TY_PAD_CONSTANT);
    return arith_mul(frames, node_conform(whole, &TY_DIMS(n)));
}

ty_tensor *ty_stft(ty_tensor *x, int64_t n_fft, const ty_stft_options *options) {
    call c = call_begin("stft");
    ty_stft_options o = options ? *options : ty_stft_defaults();
    node *input = call_input(&c, x);
    if (!input || !call_options_version(o.version, 1)) return call_fail(&c);
    node *window = call_optional(&c, o.window), *signal = operand_float(input);
    if (c.failed || !operand_has_rank(signal, 1, TY_MAX_RANK - 2, "input") || !size_accept_fixed(&n_fft) ||
        !size_accept_fixed(&o.hop_length) || !is_length(n_fft, "n_fft"))
        return call_fail(&c);
    if (o.hop_length == -1) o.hop_length = n_fft / 4;
    if (!is_length(o.hop_length, "hop_length")) return call_fail(&c);
    if (o.center) signal = padded(signal, n_fft / 2, n_fft / 2, o.pad_mode);
    node *frames = windowed(frames_of(signal, n_fft, o.hop_length), window, n_fft);
    if (!o.onesided) frames = move_stack((node *[]){frames, literal_const(frames, 0)}, 2, -1);
    fourier_transform t = {.length = n_fft, .real = o.onesided, .root_divisions = o.normalized};
    node *spectra = frames ? fourier_apply(frames, &t) : NULL;
    return call_result(&c, promote_like(move_transpose(spectra, input->rank - 1, input->rank), input));
}

static ty_tensor *cosine_window(const char *name, int64_t length, bool periodic, ty_dtype dtype, const double *terms,
                                int count) {
    call c = call_begin(name);
    ty_dims shape = TY_DIMS(length);
    if (!size_accept_shape(&shape)) return call_fail(&c);
    return call_result(&c,
                       promote_require_float(node_cast(fourier_window(shape.at[0], periodic, terms, count), dtype)));
}

ty_tensor *ty_hann_window(int64_t length, bool periodic, ty_dtype dtype) {
    return cosine_window("hann_window", length, periodic, dtype, (double[]){0.5, -0.5}, 2);
}

ty_tensor *ty_blackman_window(int64_t length, bool periodic, ty_dtype dtype) {
    return cosine_window("blackman_window", length, periodic, dtype, (double[]){0.42, -0.5, 0.08}, 3);
}

ty_tensor *ty_hamming_window(int64_t length, bool periodic, double alpha, double beta, ty_dtype dtype) {
    return cosine_window("hamming_window", length, periodic, dtype, (double[]){alpha, -beta}, 2);
}
