/* The loop IR as the text of an LLVM module. */
#ifndef TARRY_BACKENDS_LLVM_PRINT_H
#define TARRY_BACKENDS_LLVM_PRINT_H

#include "backends/codegen/lower.h"

/* What a phase is in C. It returns its number of items. */
typedef int64_t (*llvm_phase)(void *const *arguments, const scalar *parameters, void *workspace, void *private_memory,
                              int64_t threads, int64_t begin, int64_t end);

/* Phase i becomes the function NAME_i. The text has no triple, and serves every machine that the target describes. */
void llvm_print(text *out, const lowered *code, const target *t, const char *name);

#endif
