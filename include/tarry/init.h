/* Initialisers, as in torch.nn.init. They write into a tensor with the grad mode off, so it may be a parameter. */
#ifndef TARRY_INIT_H
#define TARRY_INIT_H

#include <tarry/random.h>

TY_BEGIN_DECLS

/* One value throughout. */
TY_API TY_CHECKED ty_status ty_init_constant_(ty_tensor *t, double value);
/* As ty_uniform_ and ty_normal_. */
TY_API TY_CHECKED ty_status ty_init_uniform_(ty_tensor *t, double low, double high, ty_generator *generator);
TY_API TY_CHECKED ty_status ty_init_normal_(ty_tensor *t, double mean, double std, ty_generator *generator);
/* The part of a normal distribution that lies in [low, high]. */
TY_API TY_CHECKED ty_status ty_init_trunc_normal_(ty_tensor *t, double mean, double std, double low, double high,
                                                  ty_generator *generator);

typedef enum ty_nonlinearity {
    TY_NONLINEARITY_LINEAR = 0,
    TY_NONLINEARITY_SIGMOID = 1,
    TY_NONLINEARITY_TANH = 2,
    TY_NONLINEARITY_RELU = 3,
    TY_NONLINEARITY_LEAKY_RELU = 4,
    TY_NONLINEARITY_SELU = 5
} ty_nonlinearity;

/* The gain that suits weights before the nonlinearity; NAN for a value that is none. The slope is a leaky relu's. */
TY_API double ty_init_calculate_gain(ty_nonlinearity nonlinearity, double negative_slope);

/* The rest take weights (out, in, kernel_size...), whose fan-in and fan-out are in and out times the kernel's size. */
typedef enum ty_fan { TY_FAN_IN = 0, TY_FAN_OUT = 1 } ty_fan;

/* A standard deviation of gain * sqrt(2 / (fan-in + fan-out)). */
TY_API TY_CHECKED ty_status ty_init_xavier_uniform_(ty_tensor *t, double gain, ty_generator *generator);
TY_API TY_CHECKED ty_status ty_init_xavier_normal_(ty_tensor *t, double gain, ty_generator *generator);
/* A standard deviation of the nonlinearity's gain / sqrt(fan). */
TY_API TY_CHECKED ty_status ty_init_kaiming_uniform_(ty_tensor *t, double negative_slope, ty_fan fan,
                                                     ty_nonlinearity nonlinearity, ty_generator *generator);
TY_API TY_CHECKED ty_status ty_init_kaiming_normal_(ty_tensor *t, double negative_slope, ty_fan fan,
                                                    ty_nonlinearity nonlinearity, ty_generator *generator);
/* As a matrix of `out` rows: orthonormal rows, or columns if there are fewer of them, times the gain. It computes on
 * the host, so it fails in a trace. */
TY_API TY_CHECKED ty_status ty_init_orthogonal_(ty_tensor *t, double gain, ty_generator *generator);

TY_END_DECLS

#endif
