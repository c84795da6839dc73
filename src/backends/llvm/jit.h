/* Loads object code into this process, with ORC. */
#ifndef TARRY_BACKENDS_LLVM_JIT_H
#define TARRY_BACKENDS_LLVM_JIT_H

#include "backends/llvm/object.h"
#include "backends/llvm/print.h"

/* The name to compile an object under. Loading replaces its digits, so that equal objects can be loaded twice. */
#define JIT_OBJECT_NAME "tarry_kernel_0000000000000000"

typedef struct jit_code {
    void *tracker;
    llvm_phase phases[LOWER_MAX_PHASES];
} jit_code;

/* Opens libLLVM too, and gives this process's triple. Not for two threads. */
ty_status jit_open(const char **triple);
/* Changes the object's bytes. The code starts zeroed, and is to be unloaded whatever the outcome. */
ty_status jit_load(llvm_object *object, jit_code *code);
void jit_unload(jit_code *code);

#endif
