/* A contraction's B may come packed from outside the kernel, if it is constant: see backends/packing.h. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_PREPACKED_H
#define TARRY_BACKENDS_CODEGEN_CPU_PREPACKED_H

#include "backends/codegen/cpu/lowering.h"

/* Whether factor `side` can be packed beforehand, with the axes `n` as N. If so, sets all of `how` but its width. */
bool prepacked_suits(const analysis *s, int side, axis_set n, packing *how);

/* Whether the launch has a packed copy. */
ir_value prepacked_is_given(const lowering *l);
/* Where the region's corner lies in that copy. The region begins on a panel, and its part of K is one row-major run. */
ir_value prepacked_address(const lowering *l, int side, const packing *how, const region *r);

#endif
