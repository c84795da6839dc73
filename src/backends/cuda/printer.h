/* What the printer's parts share: statements in print.c and print_warpgroup.c, and expressions in expression.c.
 *
 * Value 7 is the C variable v7, and a vector is an array that NVRTC keeps in registers. An i64 that is known to be
 * small is an i32, since a GPU has no 64-bit integer unit. */
#ifndef TARRY_BACKENDS_CUDA_PRINTER_H
#define TARRY_BACKENDS_CUDA_PRINTER_H

#include "backends/codegen/ir/ir.h"
#include "backends/cuda/prelude.h"

typedef struct printer {
    text *out;
    const ir_function *f;
    unsigned prelude; /* a bit for each part that is used */
    uint8_t *chains;  /* for each value, the longest run of integer ops that NVRTC can follow back from it */
} printer;

/* As printf, with these conversions alone:
 *   $v  the lane of a value, from two arguments     $t  the C type of a value's elements
 *   $s  a string                                    $d  an int
 *   $c  the lane of a value as some C type, from the name of that and two more arguments */
void printer_put(printer *p, const char *format, ...);
void printer_use(printer *p, prelude_part part);
/* One lane of a pure instruction. */
void printer_expression(printer *p, ir_value v, int lane);
void printer_warpgroup_statement(printer *p, ir_value v);

#endif
