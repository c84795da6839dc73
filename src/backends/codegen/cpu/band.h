/* A stage's kernel_mask as loop bounds. A band is the interval of columns that any row of a tile can see: under j <= i,
 * the rows first..last have the band 0..last. Only masks of one column axis, with unit strides, become bands. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_BAND_H
#define TARRY_BACKENDS_CODEGEN_CPU_BAND_H

#include "backends/codegen/cpu/lowering.h"

/* For each stage, the band that covers the tile's rows. Gives false when memory runs out. */
bool band_find(lowering *l, const analysis *analyses, const region *tile, band *bands);
/* Narrows the region to the band, if there is one and they overlap. */
void band_clip(ir_function *f, const band *b, region *r);

#endif
