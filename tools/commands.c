/* The subcommands that call nothing: info, inspect, export and cache. */
#include "tool.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

ty_function *load_operand(const options *o) {
    ty_load_options settings = ty_load_defaults();
    settings.weights = o->weights;
    return ty_function_load(o->operands[0], &settings);
}

static void print_backend(ty_backend backend) {
    char words[4096];
    printf("  %s: ", ty_backend_name(backend));
    if (ty_backend_describe(backend, words, sizeof words, NULL) == TY_OK) {
        printf("usable%s%s\n", *words ? "; " : "", words);
    } else {
        const char *verdict = strstr(last_cause(), "unusable: ");
        printf("%s\n", verdict ? verdict : last_cause());
    }
}

int command_info(const options *o) {
    (void)o;
    printf("tarry %s\nbackends:\n", ty_version());
    for (ty_backend backend = TY_BACKEND_CPU; ty_backend_name(backend); backend++) print_backend(backend);
    ty_backend chosen;
    printf("default backend: %s\n", ty_get_backend(&chosen) == TY_OK ? ty_backend_name(chosen) : last_cause());
    printf("threads: %d\n", ty_get_threads());

    char folder[PATH_MAX];
    int64_t kernels, bytes;
    if (ty_get_cache_dir(folder, sizeof folder, NULL) != TY_OK) return exit_status(ty_last_status());
    ty_cache_dir_usage(&kernels, &bytes);
    if (*folder)
        printf("cache: %s, with %" PRId64 " kernels in %.1f MB\n", folder, kernels, (double)bytes / 1e6);
    else
        printf("cache: off\n");
    return EXIT_SUCCESS;
}

static int print_inspection(ty_function *f, ty_inspect_style style) {
    size_t length;
    if (ty_function_inspect(f, style, NULL, 0, &length) != TY_OK) return exit_status(ty_last_status());
    char *description = malloc(length + 1);
    if (!description) return failure("out of memory");
    ty_status status = ty_function_inspect(f, style, description, length + 1, NULL);
    if (status == TY_OK) fputs(description, stdout);
    free(description);
    return exit_status(status);
}

int command_inspect(const options *o) {
    ty_function *f = load_operand(o);
    int status = f ? print_inspection(f, o->dot ? TY_INSPECT_DOT : TY_INSPECT_TEXT) : exit_status(ty_last_status());
    ty_function_free(f);
    return status;
}

int command_export(const options *o) {
    if (o->output_count != 1) return misuse("export needs --output NAME, once");
    ty_export_options settings = ty_export_defaults();
    settings.cpu = o->cpu;
    settings.separate_weights = o->separate_weights;
    ty_function *f = load_operand(o);
    int status = exit_status(f ? ty_function_export(f, o->outputs[0], &settings) : ty_last_status());
    ty_function_free(f);
    return status;
}

int command_cache(const options *o) {
    if (strcmp(o->operands[0], "clear") != 0) return misuse("unknown command 'cache %s'", o->operands[0]);
    int64_t kernels;
    ty_cache_dir_usage(&kernels, NULL);
    ty_status status = ty_cache_dir_clear();
    if (status == TY_OK) printf("removed %" PRId64 " kernels\n", kernels);
    return exit_status(status);
}
