/* The entries that backends on the host share. */
#include "backends/backend.h"

#include <string.h>

ty_status backend_host_copy(void *destination, const void *source, size_t bytes) {
    if (bytes > 0) memmove(destination, source, bytes);
    return TY_OK;
}

ty_status backend_host_synchronise(void) { return TY_OK; }
