/* Fourier transforms, of any length n in O(n log n). A complex tensor is floats with one more axis, the last, that
 * holds the real and the imaginary part, as from torch.view_as_real. `axis` does not count that one. */
#ifndef TARRY_FFT_H
#define TARRY_FFT_H

#include <tarry/types.h>

TY_BEGIN_DECLS

/* Which direction is divided by n; or both by its square root. */
typedef enum ty_fft_norm { TY_FFT_BACKWARD = 0, TY_FFT_FORWARD = 1, TY_FFT_ORTHO = 2 } ty_fft_norm;

/* The transform of complex x, and its inverse. The axis is first cut, or padded with zeros, to n, unless that is -1. */
TY_API ty_tensor *ty_fft(ty_tensor *x, int64_t n, int axis, ty_fft_norm norm);
TY_API ty_tensor *ty_ifft(ty_tensor *x, int64_t n, int axis, ty_fft_norm norm);
/* The first n / 2 + 1 frequencies of real x. The others are their conjugates. */
TY_API ty_tensor *ty_rfft(ty_tensor *x, int64_t n, int axis, ty_fft_norm norm);
/* Its inverse: n reals from such frequencies. For m of them, an n of -1 is 2 (m - 1). */
TY_API ty_tensor *ty_irfft(ty_tensor *x, int64_t n, int axis, ty_fft_norm norm);

typedef struct ty_stft_options {
    uint32_t version;
    /* The step between frames; -1 stands for n_fft / 4. */
    int64_t hop_length;
    /* NULL, or a vector of at most n_fft factors, which is centred in the frame between zeros. */
    ty_tensor *window;
    /* Pad each end by n_fft / 2 in this mode, so that frame t is centred on sample t * hop_length. */
    bool center;
    ty_pad_mode pad_mode;
    /* Divide by the square root of n_fft. */
    bool normalized;
    /* Give only the first n_fft / 2 + 1 frequencies. */
    bool onesided;
} ty_stft_options;

/* Centred by reflection, with no window, and one-sided. */
static inline ty_stft_options ty_stft_defaults(void) {
    ty_stft_options options = {1, -1, NULL, true, TY_PAD_REFLECT, false, true};
    return options;
}

/* The transform of each frame of n_fft samples of real x (..., samples), as (..., frequencies, frames, 2). */
TY_API ty_tensor *ty_stft(ty_tensor *x, int64_t n_fft, const ty_stft_options *options);

/* Windows of floats. A periodic one, as for ty_stft, is the symmetric one of length + 1 without its last element. */
TY_API ty_tensor *ty_hann_window(int64_t length, bool periodic, ty_dtype dtype);
TY_API ty_tensor *ty_blackman_window(int64_t length, bool periodic, ty_dtype dtype);
/* alpha - beta cos(2 pi i / (length - 1)), usually with 0.54 and 0.46. */
TY_API ty_tensor *ty_hamming_window(int64_t length, bool periodic, double alpha, double beta, ty_dtype dtype);

TY_END_DECLS

#endif
