/* The stages whose inner axes are taken in order: scans, sorts and scatters. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_ORDERED_H
#define TARRY_BACKENDS_CODEGEN_CPU_ORDERED_H

#include "backends/codegen/cpu/lowering.h"

/* The private bytes that sorting takes for each element of a row. */
#define SORT_BYTES_PER_ELEMENT 32

void lower_scan(lowering *l, point *p, const region *r);
void lower_scatter(lowering *l, point *p, const region *r);

#endif
