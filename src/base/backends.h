/* The backends: the only list of them but for the public enum, whose order it has. */
#ifndef TARRY_BASE_BACKENDS_H
#define TARRY_BASE_BACKENDS_H

#include <tarry/types.h>

/* X(ID, name) stands for TY_BACKEND_ID, which BACKEND=name chooses and the table backend_name implements. */
#define BACKENDS(X) X(CPU, cpu) X(LLVM, llvm) X(CUDA, cuda)

/* The length of an array that a ty_backend indexes, TY_BACKEND_ANY included. */
#define BACKEND_ONE_MORE(id, name) +1
enum { BACKEND_COUNT = 1 BACKENDS(BACKEND_ONE_MORE) };

/* "any" for TY_BACKEND_ANY, and NULL for a value that is no backend. It is a switch, so that a member of ty_backend
 * which the list lacks fails the build. */
static inline const char *backends_name(ty_backend which) {
#define BACKEND_CASE(id, name)                                                                                         \
    case TY_BACKEND_##id: return #name;
    switch (which) {
        BACKENDS(BACKEND_CASE)
    case TY_BACKEND_ANY: return "any";
    }
    return NULL;
}

#endif
