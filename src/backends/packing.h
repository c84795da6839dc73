/* A constant factor of a contraction, copied into the order in which a microkernel reads it:
 *
 *     packed[batch][panel][k][lane] = factor[batch, k, panel * width + lane], or 0 past the last column
 *
 * It keeps its dtype. A program that has a packing takes one more argument than its kernel: the packed copy, or NULL to
 * pack as it goes. The results are the same to the bit. */
#ifndef TARRY_BACKENDS_PACKING_H
#define TARRY_BACKENDS_PACKING_H

#include <stdint.h>

#define PACKING_MAX_AXES 6

typedef struct packing_axis {
    int64_t extent, stride; /* in elements of the argument */
} packing_axis;

/* Layouts are compared as bytes, so the axes past the rank are 0. */
typedef struct packed_layout {
    int64_t element_bytes, width; /* of a float; and in elements */
    packing_axis columns;
    int64_t batch_rank, rank; /* the axes of the batch, and then those of K, slowest first */
    packing_axis axes[PACKING_MAX_AXES];
} packed_layout;

typedef struct packing {
    int32_t argument;
    packed_layout layout; /* of width 0 where nothing is packed */
} packing;

/* The elements of one panel; the panels for one position of the batch; and the size of the whole copy. */
int64_t packed_panel_elements(const packed_layout *l);
int64_t packed_panels(const packed_layout *l);
int64_t packed_bytes(const packed_layout *l);
/* From the argument's address to packed_bytes of host memory. */
void packed_fill(const packed_layout *l, const void *argument, void *packed, int threads);

#endif
