/* The few functions that printed kernels call. Each is printed only where it is used, as NVRTC's time grows with its
 * input. */
#ifndef TARRY_BACKENDS_CUDA_PRELUDE_H
#define TARRY_BACKENDS_CUDA_PRELUDE_H

#include "base/text.h"

typedef enum prelude_part {
    PRELUDE_BITCAST,
    PRELUDE_OPAQUE,
    PRELUDE_VECTORS,
    PRELUDE_F16,
    PRELUDE_BF16,
    PRELUDE_MAXIMUM,
    PRELUDE_ROUGH_EXP2,
    PRELUDE_DOT,
    PRELUDE_COPY,
    PRELUDE_MATRIX_LOAD,
    PRELUDE_MMA_F16,
    PRELUDE_MMA_BF16,
    PRELUDE_MMA_TF32,
    PRELUDE_DESCRIPTOR,
    PRELUDE_PART_COUNT
} prelude_part;

/* `parts` has a bit for each. */
void prelude_print(text *out, unsigned parts);

#endif
