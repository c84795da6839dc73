/* Loop coalescing: neighbouring axes become one loop if stride[slower] = stride[faster] * extent[faster] in every
 * access of a map. A convolution keeps height and width apart for the sake of its windows, but its epilogue and the
 * packing of its weights can then run along whole images. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_COALESCE_H
#define TARRY_BACKENDS_CODEGEN_CPU_COALESCE_H

#include "backends/codegen/cpu/analysis.h"

/* The faster axis of a pair takes the product of the extents, both in the region and in the analysis. The slower one
 * leaves the list, and the point stays at its first position. */
void coalesce_axes(analysis *s, point *p, region *r, axis_list *axes, value_id root, const view *into);

#endif
