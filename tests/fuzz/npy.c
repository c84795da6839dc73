#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ty_scope scope = ty_scope_open();
    ty_tensor *t = ty_npy_load(fuzz_file(data, size));
    if (ty_check(t) != TY_ERROR_FORMAT) fuzz_read(t);
    ty_scope_close(scope);
    return 0;
}
