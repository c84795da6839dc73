/* The loop IR as ordinary C functions, with signatures and names of their own, which call each other and the C library.
 * Kernels need none of this; the driver of an export is made of it. */
#ifndef TARRY_BACKENDS_CODEGEN_IR_HOST_H
#define TARRY_BACKENDS_CODEGEN_IR_HOST_H

#include "backends/codegen/ir/ir.h"

typedef struct ir_definition {
    bool exported;
    ir_function body; /* its last instruction is an IR_RETURN, which gives the type of the result */
} ir_definition;

/* A zeroed module is empty. */
typedef struct ir_module {
    arena memory;
    LIST(ir_definition *) functions;
} ir_module;

/* Adds an empty function, named as by printf. NULL if memory runs out, which ir_module_finish also tells. */
PRINTF_LIKE(3, 4) ir_function *ir_define(ir_module *m, bool exported, const char *format, ...);
/* ir_finish for each function. TARRY_DEBUG=loops prints them. */
bool ir_module_finish(ir_module *m);
void ir_module_free(ir_module *m);

/* Adds an argument to the function's signature. Not inside a loop or an IF. */
ir_value ir_formal(ir_function *f, ir_type type);
PRINTF_LIKE(2, 3) ir_value ir_symbol(ir_function *f, const char *format, ...);

#define IR_VOID ((ir_type){0})
ir_value ir_call_c(ir_function *f, ir_type result, ir_value function, const ir_value *arguments, size_t count);
#define IR_CALL_WITH(f, result, function, ...)                                                                         \
    ir_call_c(f, result, function, (const ir_value[]){__VA_ARGS__},                                                    \
              sizeof((const ir_value[]){__VA_ARGS__}) / sizeof(ir_value))

/* Gives the old value. */
ir_value ir_fetch_add(ir_function *f, ir_value pointer, ir_value addend);
void ir_return_if(ir_function *f, ir_value condition, ir_value result);

/* There are no pointers to pointers: an address in memory is an i64. */
static inline ir_value ir_as_integer(ir_function *f, ir_value pointer) {
    return ir_retype(f, pointer, ir_vector(TY_I64, 1));
}
static inline ir_value ir_as_pointer(ir_function *f, ir_value address, ty_dtype dtype) {
    return ir_retype(f, address, ir_pointer(dtype));
}

#endif
