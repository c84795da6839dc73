/* Elementwise loops: map stages, epilogues and the packing of a contraction's factors. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_MAP_H
#define TARRY_BACKENDS_CODEGEN_CPU_MAP_H

#include "backends/codegen/cpu/lowering.h"

void lower_map(lowering *l, point *p, const region *r);
/* Goes over the axes, with vectors along the last. It puts the root's values into the view, or makes the STORES. */
void map_region(const lowering *l, point p, const region *r, const axis_list *axes, value_id root, const view *into);

#endif
