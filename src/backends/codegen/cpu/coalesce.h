/* Two axes that all of a map's accesses step through as one can be one loop. A stage keeps the axes of an image apart
 * for the sake of its windows, but its epilogue and the packing of its weights then run along whole images. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_COALESCE_H
#define TARRY_BACKENDS_CODEGEN_CPU_COALESCE_H

#include "backends/codegen/cpu/analysis.h"

/* The axis that stays runs on past its extent, in the region and in the analysis. The other leaves the list, and the
 * point rests at its start. The last of the list always stays. */
void coalesce_axes(analysis *s, point *p, region *r, axis_list *axes, value_id root, const view *into);

#endif
