/* tarry run: calls a saved function on .npy files. */
#include "tool.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct session {
    const options *options;
    ty_function *function;
    size_t inputs, outputs;
    ty_tensor **in, **out;
} session;

/* NumPy has no bf16, so that is read from any floats and written as f32. */
static ty_status read_inputs(const session *s) {
    for (size_t i = 0; i < s->inputs; i++) {
        s->in[i] = ty_npy_load(s->options->operands[1 + i]);
        bool narrows = ty_function_info(s->function, TY_ROLE_INPUT, i)->dtype == TY_BF16;
        ty_dtype dtype = ty_dtype_of(s->in[i]);
        if (narrows && (dtype == TY_F16 || dtype == TY_F32 || dtype == TY_F64)) s->in[i] = ty_cast(s->in[i], TY_BF16);
        if (ty_check(s->in[i]) != TY_OK) return ty_last_status();
    }
    return TY_OK;
}

/* A file's names must not reach the terminal with their control characters. */
static void print_name(FILE *stream, const char *name) {
    for (; *name; name++) fputc(isprint((unsigned char)*name) ? *name : '?', stream);
}

/* "name: f32 (batch, 10)" */
static void print_heading(FILE *stream, const ty_tensor_info *info) {
    print_name(stream, info->name);
    fprintf(stream, ": %s (", ty_dtype_name(info->dtype));
    for (int i = 0; i < info->shape.rank; i++) {
        if (i) fputs(", ", stream);
        if (info->dynamic[i])
            print_name(stream, info->dynamic[i]);
        else
            fprintf(stream, "%" PRId64, info->shape.at[i]);
    }
    fputs(")\n", stream);
}

static ty_status write_outputs(const session *s) {
    ty_status status = TY_OK;
    for (size_t i = 0; status == TY_OK && i < s->outputs; i++) {
        ty_tensor *t = ty_dtype_of(s->out[i]) == TY_BF16 ? ty_cast(s->out[i], TY_F32) : s->out[i];
        if (!s->options->output_count && s->outputs > 1)
            print_heading(stdout, ty_function_info(s->function, TY_ROLE_OUTPUT, i));
        status = s->options->output_count ? ty_npy_save(t, s->options->outputs[i]) : ty_print(t);
    }
    return status;
}

/* Only the outputs of the last call are kept. */
static ty_status call_repeatedly(const session *s) {
    ty_status status = TY_OK;
    for (long i = 1; status == TY_OK && i < s->options->repeat; i++) {
        ty_scope scope = ty_scope_open();
        status = ty_call(s->function, s->in, s->inputs, s->out, s->outputs);
        ty_scope_close(scope);
    }
    return status == TY_OK ? ty_call(s->function, s->in, s->inputs, s->out, s->outputs) : status;
}

static ty_status print_profile(ty_profile *p) {
    size_t length;
    ty_status status = ty_profile_format(p, NULL, 0, &length);
    char *table = status == TY_OK ? malloc(length + 1) : NULL;
    if (!table) return status == TY_OK ? ty_set_error(TY_ERROR_MEMORY, "out of memory") : status;
    status = ty_profile_format(p, table, length + 1, NULL);
    if (status == TY_OK) fputs(table, stderr);
    free(table);
    return status;
}

static ty_status call_and_profile(const session *s) {
    if (!s->options->profile && !s->options->trace) return call_repeatedly(s);
    ty_profile *p = ty_profile_start();
    ty_status status = p ? call_repeatedly(s) : ty_last_status();
    if (status == TY_OK && s->options->profile) status = print_profile(p);
    if (status == TY_OK && s->options->trace) status = ty_profile_save(p, s->options->trace);
    ty_profile_free(p);
    return status;
}

/* The metadata that is not the function's own goes along. */
static ty_status save_function(const session *s) {
    ty_safetensors *file = ty_safetensors_open(s->options->operands[0], NULL);
    if (!file) return ty_last_status();
    ty_metadata *kept = calloc(ty_safetensors_metadata_count(file) + 1, sizeof *kept);
    ty_save_options settings = ty_save_defaults();
    settings.metadata = kept;
    for (size_t i = 0; kept && i < ty_safetensors_metadata_count(file); i++) {
        const char *key = ty_safetensors_metadata_key(file, i);
        if (strcmp(key, "tarry.function") != 0 && strcmp(key, "tarry.graph") != 0)
            kept[settings.metadata_count++] = (ty_metadata){key, ty_safetensors_metadata(file, key)};
    }
    ty_status status = kept ? ty_function_save(s->function, s->options->save, &settings)
                            : ty_set_error(TY_ERROR_MEMORY, "out of memory");
    free(kept);
    ty_safetensors_free(file);
    return status;
}

static int refuse_inputs(const session *s) {
    failure("expected %zu .npy files, one for each input, but got %zu", s->inputs, s->options->operand_count - 1);
    for (size_t i = 0; i < s->inputs; i++) {
        fputs("  ", stderr);
        print_heading(stderr, ty_function_info(s->function, TY_ROLE_INPUT, i));
    }
    return EXIT_USAGE;
}

static int run_function(const options *o, ty_function *f) {
    session s = {o, f, ty_function_count(f, TY_ROLE_INPUT), ty_function_count(f, TY_ROLE_OUTPUT), NULL, NULL};
    if (o->operand_count - 1 != s.inputs) return refuse_inputs(&s);
    if (o->output_count && o->output_count != s.outputs)
        return misuse("the function has %zu outputs, but --output was given %zu times", s.outputs, o->output_count);
    s.in = (ty_tensor **)calloc(s.inputs + s.outputs + 1, sizeof(ty_tensor *));
    if (!s.in) return failure("out of memory");
    s.out = s.in + s.inputs;
    ty_status status = read_inputs(&s);
    if (status == TY_OK) status = call_and_profile(&s);
    if (status == TY_OK) status = write_outputs(&s);
    if (status == TY_OK && o->save) status = save_function(&s);
    free((void *)s.in);
    return exit_status(status);
}

int command_run(const options *o) {
    ty_function *f = load_operand(o);
    int status = f ? run_function(o, f) : exit_status(ty_last_status());
    ty_function_free(f);
    return status;
}
