/* Skipping what a triangular or banded mask hides, in a kernel of rows: causal attention does half of the work.
 *
 * A value has a band if it is a constant outside an interval of one axis, which moves with the row: where(j <= i, x,
 * 0), or a scratch that holds such a value. A reduction whose terms are its identity outside a band keeps to the band,
 * and so does a stage that only fills scratches for stages that do. A product of 0 with anything is taken as 0 only for
 * a transient scratch, whose composite allows it. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_BAND_H
#define TARRY_BACKENDS_CODEGEN_CPU_BAND_H

#include "backends/codegen/cpu/lowering.h"

/* For each stage, the band that covers the tile's rows. Gives false when memory runs out. */
bool band_find(lowering *l, const analysis *analyses, const region *tile, band *bands);
/* Narrows the region to the band, if there is one and they overlap. */
void band_clip(ir_function *f, const band *b, region *r);

#endif
