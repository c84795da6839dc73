/* Discrete Fourier transforms along the last axis of floats. Complex values have a further axis of (real, imaginary).
 */
#ifndef TARRY_LAZY_OPS_FOURIER_H
#define TARRY_LAZY_OPS_FOURIER_H

#include "lazy/node.h"

/* Small enough that a product of two positions cannot overflow. */
#define FOURIER_LENGTH_LIMIT (INT64_C(1) << 29)

typedef struct fourier_transform {
    sym length;         /* of the signal, from 1 to the limit; the input is cut or padded to fit */
    bool inverse;       /* from frequencies to the signal */
    bool real;          /* the signal is real, and has only its first length / 2 + 1 frequencies */
    int root_divisions; /* the result is divided by sqrt(length) so many times, at most twice */
} fourier_transform;

node *fourier_apply(node *x, const fourier_transform *t);
/* The sum of terms[k] * cos(2 pi k i / period) at each position i, in f64. A window of one element is 1. */
node *fourier_window(sym length, bool periodic, const double *terms, int count);

#endif
