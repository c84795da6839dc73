#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ty_scope scope = ty_scope_open();
    ty_safetensors *file = ty_safetensors_open(fuzz_file(data, size), NULL);
    fuzz_require(file || ty_last_status() == TY_ERROR_FORMAT);
    for (size_t i = 0; i < ty_safetensors_count(file); i++)
        fuzz_read(ty_safetensors_tensor(file, ty_safetensors_name(file, i)));
    for (size_t i = 0; i < ty_safetensors_metadata_count(file); i++)
        fuzz_require(ty_safetensors_metadata(file, ty_safetensors_metadata_key(file, i)));
    ty_safetensors_free(file);
    ty_scope_close(scope);
    return 0;
}
