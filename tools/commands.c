/* The subcommands that call nothing: info, inspect, export and cache. */
#include "tool.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum { DEFAULT_BOUND = 4096 };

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

/* The axes that the user has not bounded get a bound too, which is at least their extent in the example. */
static void complete_bounds(const ty_function *f, const example *e, axis_list *bounds) {
    for (size_t i = 0; i < e->count; i++) {
        const ty_tensor_info *info = ty_function_info(f, TY_ROLE_INPUT, i);
        for (int axis = 0; axis < info->shape.rank; axis++) {
            if (!info->dynamic[axis] || axis_list_find(bounds, info->dynamic[axis])) continue;
            int64_t bound = info->shape.at[axis], extent = axis < ty_rank(e->in[i]) ? ty_extent(e->in[i], axis) : 0;
            if (bound == TY_UNBOUNDED) bound = extent > DEFAULT_BOUND ? extent : DEFAULT_BOUND;
            axis_list_add(bounds, info->dynamic[axis], bound);
        }
    }
}

/* A model is loaded once to learn its axes, and again with their bounds. A batch of 1 would be traced as a special
 * case. */
static int trace_onnx(const options *o, ty_function *open, ty_function **traced) {
    example e;
    axis_list bounds = {0};
    int status = example_make(o, open, 2, &e);
    if (status == EXIT_SUCCESS) {
        complete_bounds(open, &e, &bounds);
        *traced = load_onnx(o, &bounds);
        if (!*traced || ty_function_trace(*traced, e.in, e.count) != TY_OK) status = example_failure(&e, open);
    }
    axis_list_free(&bounds);
    free((void *)e.in);
    return status;
}

/* The operand, with the trace that is to be inspected or exported. It is the caller's to free, whatever the status. */
static int load_traced(const options *o, ty_function **f) {
    *f = NULL;
    bool needs_trace = is_onnx(o->operands[0]);
    if (!needs_trace && o->operand_count > 1) return misuse("unexpected argument '%s'", o->operands[1]);
    ty_function *loaded = load_operand(o);
    if (!loaded) return exit_status(ty_last_status());
    if (!needs_trace) {
        *f = loaded;
        return EXIT_SUCCESS;
    }
    int status = trace_onnx(o, loaded, f);
    ty_function_free(loaded);
    return status;
}

/* Sizes are checked at the bounds, where a model with several dynamic axes can be too large. */
static int with_advice(const options *o, int status) {
    bool too_large = ty_last_status() == TY_ERROR_SHAPE || ty_last_status() == TY_ERROR_FORMAT;
    if (status != EXIT_SUCCESS && too_large && is_onnx(o->operands[0]))
        fprintf(stderr, "Dynamic axes have the bound %d, unless --bound AXIS=N or --fix AXIS=N lowers it.\n",
                DEFAULT_BOUND);
    return status;
}

int command_inspect(const options *o) {
    ty_function *f;
    int status = load_traced(o, &f);
    if (status == EXIT_SUCCESS) status = with_advice(o, print_inspection(f, o->dot ? TY_INSPECT_DOT : TY_INSPECT_TEXT));
    ty_function_free(f);
    return status;
}

int command_export(const options *o) {
    if (o->output_count != 1) return misuse("export needs --output NAME, once");
    ty_export_options settings = ty_export_defaults();
    settings.cpu = o->cpu;
    settings.separate_weights = o->separate_weights;
    ty_function *f;
    int status = load_traced(o, &f);
    if (status == EXIT_SUCCESS) status = with_advice(o, exit_status(ty_function_export(f, o->outputs[0], &settings)));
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
