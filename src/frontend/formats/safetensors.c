/* The public calls on safetensors files. */
#include "frontend/formats/safetensors.h"

#include "frontend/formats/file.h"
#include "frontend/formats/state.h"

static ty_status add_tensors(call *c, state *s, const char *const *names, ty_tensor *const *tensors, size_t count) {
    if (count > 0 && (!names || !tensors))
        return error_set(TY_ERROR_ARGUMENT, "the list of %s is NULL", names ? "tensors" : "names");
    for (size_t i = 0; i < count; i++) {
        if (!call_accept(c, tensors[i])) return error_status();
        if (!names[i]) return error_set(TY_ERROR_ARGUMENT, "the name of tensor %zu is NULL", i);
        TRY(state_add(s, "", names[i], tensors[i]));
    }
    return TY_OK;
}

ty_status ty_safetensors_save(const char *const *names, ty_tensor *const *tensors, size_t count, const char *path,
                              const ty_metadata *metadata, size_t metadata_count) {
    call c = call_begin("safetensors_save");
    state s = {0};
    ty_status status = add_tensors(&c, &s, names, tensors, count);
    if (status == TY_OK) status = state_save(&c, &s, path, NULL, metadata, metadata_count);
    state_free(&s);
    return call_end(&c, status);
}

ty_safetensors *ty_safetensors_open(const char *path, const ty_safetensors_options *options) {
    call c = call_begin("safetensors_open");
    ty_safetensors_options chosen = options ? *options : ty_safetensors_defaults();
    ty_safetensors *file = call_options_version(chosen.version, 1) ? safetensors_open(path) : NULL;
    if (file) file->copy = chosen.copy;
    call_end(&c, file ? TY_OK : error_status());
    return file;
}

void ty_safetensors_free(ty_safetensors *file) { safetensors_free(file); }

size_t ty_safetensors_count(const ty_safetensors *file) { return file ? file->entries.count : 0; }

const char *ty_safetensors_name(const ty_safetensors *file, size_t index) {
    return file && index < file->entries.count ? file->entries.at[index].name : NULL;
}

bool ty_safetensors_has(const ty_safetensors *file, const char *name) {
    return file && name && safetensors_find(file, name);
}

static const safetensors_entry *require_entry(const ty_safetensors *file, const char *name) {
    if (!file || !name) return error_null(TY_ERROR_ARGUMENT, "the %s is NULL", file ? "name" : "file");
    const safetensors_entry *entry = safetensors_find(file, name);
    if (!entry) error_set(TY_ERROR_ARGUMENT, "%s has no tensor %s", file->path, file_quote(name).text);
    return entry;
}

ty_status ty_safetensors_info(const ty_safetensors *file, const char *name, ty_dims *shape, ty_dtype *dtype) {
    call c = call_begin("safetensors_info");
    const safetensors_entry *entry = require_entry(file, name);
    if (entry && shape) *shape = entry->shape;
    if (entry && dtype) *dtype = entry->dtype;
    return call_end(&c, entry ? TY_OK : error_status());
}

ty_tensor *ty_safetensors_tensor(const ty_safetensors *file, const char *name) {
    call c = call_begin("safetensors_tensor");
    const safetensors_entry *e = require_entry(file, name);
    if (!e) return call_fail(&c);
    if (file->copy) return call_result(&c, file_copy_node(e->mapping, e->offset, &e->shape, e->dtype, TY_BACKEND_ANY));
    return call_result(&c, file_shared_node(e->mapping, e->offset, &e->shape, e->dtype));
}

size_t ty_safetensors_metadata_count(const ty_safetensors *file) { return file ? file->metadata.count : 0; }

const char *ty_safetensors_metadata_key(const ty_safetensors *file, size_t index) {
    return file && index < file->metadata.count ? file->metadata.at[index].key : NULL;
}

const char *ty_safetensors_metadata(const ty_safetensors *file, const char *key) {
    return file && key ? safetensors_metadata(file, key) : NULL;
}
