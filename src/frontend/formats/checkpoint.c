/* The weights of modules, and checkpoints: safetensors files with a section of names for each of a model, an optimiser
 * and a generator. docs/reference/checkpoint-format.md specifies the format, and every version that was ever written
 * stays readable. */
#include "frontend/formats/file.h"
#include "frontend/formats/state.h"

#include <string.h>

#define VERSION_KEY "tarry.checkpoint"
#define VERSION "1"
#define MODEL_SECTION "model."
#define OPTIMIZER_SECTION "optimizer."
#define GENERATOR_SECTION "generator."

static bool has_key(const ty_metadata *metadata, size_t count, const char *key) {
    for (size_t i = 0; metadata && i < count; i++)
        if (metadata[i].key && strcmp(metadata[i].key, key) == 0) return true;
    return false;
}

static ty_status save_module(call *c, state *s, ty_module *m, const char *path, const ty_module_save_options *options) {
    static const ty_metadata format = {"format", "pt"};
    if (!call_options_version(options->version, 1)) return error_status();
    TRY(state_add_module(s, options->prefix ? options->prefix : "", m));
    bool has_format = has_key(options->metadata, options->metadata_count, format.key);
    return state_save(c, s, path, has_format ? NULL : &format, options->metadata, options->metadata_count);
}

ty_status ty_module_save(ty_module *m, const char *path, const ty_module_save_options *options) {
    call c = call_begin("module_save");
    ty_module_save_options defaults = ty_module_save_defaults();
    state s = {0};
    ty_status status = save_module(&c, &s, m, path, options ? options : &defaults);
    state_free(&s);
    return call_end(&c, status);
}

static ty_status check_version(const ty_safetensors *file) {
    const char *version = safetensors_metadata(file, VERSION_KEY);
    if (!version)
        return error_set(TY_ERROR_FORMAT, "%s: not a checkpoint: its metadata lacks '%s'; load plain weights with %s",
                         file->path, VERSION_KEY, "ty_module_load");
    if (strcmp(version, VERSION) != 0)
        return error_set(TY_ERROR_FORMAT, "%s: the checkpoint has version %s, but this Tarry reads only up to %s",
                         file->path, file_quote(version).text, VERSION);
    return TY_OK;
}

static ty_status load_module(call *c, state *s, ty_module *m, const ty_safetensors *file,
                             const ty_module_load_options *options) {
    if (!file || !call_options_version(options->version, 1)) return error_status();
    for (size_t i = 0; i < options->ignore_count; i++)
        if (!options->ignore || !options->ignore[i]) return error_set(TY_ERROR_ARGUMENT, "ignore[%zu] is NULL", i);
    bool is_checkpoint = safetensors_metadata(file, VERSION_KEY) != NULL;
    if (is_checkpoint) TRY(check_version(file));

    state_policy policy = {is_checkpoint ? MODEL_SECTION : "", options->ignore, options->ignore_count,
                           options->allow_missing, options->allow_unexpected};
    const char *prefix = state_join(s, policy.section, options->prefix ? options->prefix : "");
    if (!prefix) return error_status();
    TRY(state_add_module(s, prefix, m));
    return state_load(c, s, file, &policy);
}

ty_status ty_module_load(ty_module *m, const char *path, const ty_module_load_options *options) {
    call c = call_begin("module_load");
    ty_module_load_options defaults = ty_module_load_defaults();
    state s = {0};
    ty_safetensors *file = safetensors_open(path);
    ty_status status = load_module(&c, &s, m, file, options ? options : &defaults);
    safetensors_free(file);
    state_free(&s);
    return call_end(&c, status);
}

static ty_status add_sections(state *s, ty_module *model, ty_optimizer *optimizer, ty_generator *generator) {
    TRY(state_add_module(s, MODEL_SECTION, model));
    if (optimizer) TRY(state_add_module(s, OPTIMIZER_SECTION, ty_optimizer_state(optimizer)));
    /* The default generator is made at first use, which can fail. */
    ty_module *generator_state = ty_generator_state(generator);
    return generator_state ? state_add_module(s, GENERATOR_SECTION, generator_state) : error_status();
}

ty_status ty_checkpoint_save(ty_module *model, ty_optimizer *optimizer, ty_generator *generator, const char *path,
                             const ty_metadata *metadata, size_t metadata_count) {
    static const ty_metadata version = {VERSION_KEY, VERSION};
    call c = call_begin("checkpoint_save");
    state s = {0};
    ty_status status = add_sections(&s, model, optimizer, generator);
    if (status == TY_OK) status = state_save(&c, &s, path, &version, metadata, metadata_count);
    state_free(&s);
    return call_end(&c, status);
}

ty_status ty_checkpoint_load(ty_module *model, ty_optimizer *optimizer, ty_generator *generator, const char *path) {
    static const char *const any_optimizer[] = {OPTIMIZER_SECTION "*"};
    call c = call_begin("checkpoint_load");
    state s = {0};
    state_policy policy = {.section = "", .ignore = any_optimizer, .ignore_count = optimizer ? 0 : 1};
    ty_safetensors *file = safetensors_open(path);
    ty_status status = file ? check_version(file) : error_status();
    if (status == TY_OK) status = add_sections(&s, model, optimizer, generator);
    if (status == TY_OK) status = state_load(&c, &s, file, &policy);
    safetensors_free(file);
    state_free(&s);
    return call_end(&c, status);
}
