/* The innermost loops of a reduction, which keep their accumulators in registers. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_REDUCE_CHUNK_H
#define TARRY_BACKENDS_CODEGEN_CPU_REDUCE_CHUNK_H

#include "backends/codegen/cpu/reduce_plan.h"

/* Reduces the region's inner positions, for each of its outer ones. The results replace `into`, or if `adds` are
 * combined with it. If the INNER spread has a distance, the region covers only the first of its streams. */
void reduce_chunk(const reducer *r, point p, const region *chunk, const partials *into, bool adds);

#endif
