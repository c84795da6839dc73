/* A narrow factor that overlapping windows read, as a half-precision convolution's input is. Packing it as a matrix
 * (im2col) would widen each element once for every tap. Instead the memory that a block covers is widened as it lies,
 * and the microkernel reads that copy through tables of offsets, as it reads f32 in place. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_WINDOWS_H
#define TARRY_BACKENDS_CODEGEN_CPU_WINDOWS_H

#include "backends/codegen/cpu/lowering.h"

/* The `run` axes together cover one contiguous range of memory, such as some rows of an image with their halo. There
 * is such a range for each position of the other axes, such as each channel. */
typedef struct windows {
    const kernel_value *load;
    axis_set run; /* 0 if the factor is not of this kind */
    int64_t strides[KERNEL_MAX_AXES];
} windows;

windows windows_find(const analysis *s, int side, axis_set axes);
/* The elements of one range, where each axis has at most counts[axis] positions. */
int64_t windows_span(const windows *w, const int64_t *counts);
/* Gives the view the run's strides along these axes, and moves its base so that the region's range starts there. */
void windows_lay_out(ir_function *f, const windows *w, const region *r, axis_set axes, view *v);
/* Widens the region's ranges into a view that is laid out over all the axes. */
void windows_widen(const windows *w, point p, const region *r, axis_set axes, const view *into, int lanes);

#endif
