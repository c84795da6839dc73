/* The CUDA backend of a build that leaves it out. */
#include "backends/backend.h"

static ty_status absent_open(void) {
    return error_set(TY_ERROR_BACKEND, "the cuda backend is unusable: Tarry was built without it; install the CUDA "
                                       "toolkit and build with -Dcuda=enabled");
}

const backend backend_cuda = {.open = absent_open};
