/* Each kind of stage is lowered by one function, which does a region of the stage's outer axes: all of them, in
 * parallel, if the stage is alone in its kernel, and else one tile of rows. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_STAGE_H
#define TARRY_BACKENDS_CODEGEN_CPU_STAGE_H

#include "backends/codegen/cpu/lowering.h"

void lower_stage(lowering *l, point *p, const region *whole);

#endif
