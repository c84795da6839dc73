/* Fourier transforms, and what goes with them. A signal's last axis is 1 if it is real, and 2 if it is complex. */
#include "operators/operands.h"

#include <math.h>

static int64_t size_input(onnx_call *c, size_t i, int64_t otherwise) {
    onnx_list sizes = onnx_extents(c, i);
    if (sizes.count > 1 || (sizes.count == 1 && ty_sym_hint(sizes.at[0], 0) < 0))
        onnx_fail(c, TY_ERROR_ARGUMENT, "input %zu must be one number that is not negative", i);
    return sizes.count ? sizes.at[0] : otherwise;
}

static ty_tensor *transform(ty_tensor *x, int64_t n, int axis, bool inverse, bool onesided) {
    bool is_real = ty_sym_eq(ty_sym_size(x, -1), 1) == 1;
    if (is_real && onesided && !inverse) return ty_rfft(ty_select(x, -1, 0), n, axis, TY_FFT_BACKWARD);
    if (is_real) x = ty_pad(x, TY_DIMS(0, 1), TY_PAD_CONSTANT, NULL);
    if (inverse && onesided) return ty_unsqueeze(ty_irfft(x, n, axis, TY_FFT_BACKWARD), -1);
    ty_tensor *y = (inverse ? ty_ifft : ty_fft)(x, n, axis, TY_FFT_BACKWARD);
    return onesided ? ty_narrow(y, axis, 0, ty_sym_add(ty_sym_floor_divide(ty_sym_size(y, axis), 2), 1)) : y;
}

static ty_tensor *dft(onnx_call *c) {
    int axis = onnx_axis(c, c->opset < 20 ? onnx_int(c, "axis", 1) : onnx_number(c, 2, -2), c->in[0]->shape.rank);
    bool inverse = onnx_int(c, "inverse", 0), onesided = onnx_int(c, "onesided", 0);
    return transform(onnx_input(c, 0), size_input(c, 1, -1), axis, inverse, onesided);
}

/* Exporters also write a real signal without its last axis. */
static ty_tensor *stft(onnx_call *c) {
    enum { SIGNAL, STEP, WINDOW, LENGTH };
    bool onesided = onnx_int(c, "onesided", 1);
    if (!onnx_rank_within(c, SIGNAL, 2, 3) || !onnx_rank_within(c, WINDOW, 1, 1)) return NULL;
    ty_tensor *x = onnx_wide_input(c, SIGNAL);
    if (c->in[SIGNAL]->shape.rank == 2) x = ty_unsqueeze(x, -1);
    int64_t length = size_input(c, LENGTH, onnx_has(c, WINDOW) ? c->in[WINDOW]->shape.at[0] : ty_sym_size(x, 1));
    ty_tensor *frames = ty_unfold(x, 1, length, onnx_number(c, STEP, 1));
    if (onnx_has(c, WINDOW)) frames = ty_mul(frames, ty_view(onnx_wide_input(c, WINDOW), TY_DIMS(length)));
    return ty_cast(transform(ty_transpose(frames, 2, 3), -1, 2, false, onesided), c->in[SIGNAL]->dtype);
}

static ty_tensor *as_output(onnx_call *c, ty_tensor *x) { return ty_cast(x, onnx_dtype(c, "output_datatype", TY_F32)); }

enum { HANN, BLACKMAN, HAMMING };

/* A periodic window is cut from a symmetric one, since the core's is 1 at a length of 1. */
static ty_tensor *window(onnx_call *c) {
    int kind = c->node->row->variant;
    int64_t size = size_input(c, 0, 0), length = ty_sym_add(size, onnx_int(c, "periodic", 1) != 0);
    double alpha = c->opset < 29 ? 25.0 / 46 : onnx_float(c, "alpha", 0.54);
    double beta = c->opset < 29 ? 21.0 / 46 : onnx_float(c, "beta", 0.46);
    ty_tensor *whole = kind == HAMMING ? ty_hamming_window(length, false, alpha, beta, TY_F64)
                                       : (kind == HANN ? ty_hann_window : ty_blackman_window)(length, false, TY_F64);
    return as_output(c, ty_narrow(whole, 0, 0, size));
}

/* Triangles between frequencies that are evenly spaced in mels, which go with log(1 + hertz / 700). */
static ty_tensor *mel_weight_matrix(onnx_call *c) {
    int64_t bands = size_input(c, 0, 0), length = size_input(c, 1, 0), count = ty_sym_add(bands, 2);
    double rate = onnx_real(c, 2, 1), low = log1p(onnx_real(c, 3, 0) / 700), high = log1p(onnx_real(c, 4, 0) / 700);
    ty_tensor *steps = ty_div(ty_mul(onnx_positions(count, 0, TY_F64), ty_float(high - low)), ty_sym_to_tensor(count));
    ty_tensor *hertz = ty_mul(ty_expm1(ty_add(steps, ty_float(low))), ty_float(700));
    ty_tensor *edges = ty_floor_divide(ty_mul(hertz, ty_sym_to_tensor(ty_sym_add(length, 1))), ty_float(rate));
    ty_tensor *first = ty_narrow(edges, 0, 0, bands), *peak = ty_narrow(edges, 0, 1, bands);
    ty_tensor *last = ty_narrow(edges, 0, 2, bands);
    ty_tensor *bins = onnx_positions(ty_sym_add(ty_sym_floor_divide(length, 2), 1), 1, TY_F64);
    ty_tensor *foot = ty_where(ty_lt(bins, peak), first, last);
    ty_tensor *slope = ty_div(ty_sub(bins, foot), ty_sub(peak, foot));
    ty_tensor *weights = ty_where(ty_logical_and(ty_gt(bins, first), ty_lt(bins, last)), slope, ty_float(0));
    return as_output(c, ty_where(ty_eq(bins, peak), ty_float(1), weights));
}

const onnx_operator onnx_signal_operators[] = {
    {"BlackmanWindow", 17, 1, 1, .build = window, .variant = BLACKMAN},
    {"DFT", 17, 1, 3, .build = dft},
    {"HammingWindow", 17, 1, 1, .build = window, .variant = HAMMING},
    {"HannWindow", 17, 1, 1, .build = window, .variant = HANN},
    {"MelWeightMatrix", 17, 5, 5, .build = mel_weight_matrix},
    {"STFT", 17, 2, 4, .build = stft},
    {0},
};
