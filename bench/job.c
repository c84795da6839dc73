/* Inputs, and the ways in which a workload is called. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void check(ty_status status) {
    if (status == TY_OK) return;
    fprintf(stderr, "tarry-bench: %s\n", ty_last_error());
    exit(1);
}

void *need(void *object) {
    if (object) return object;
    fprintf(stderr, "tarry-bench: %s\n", ty_last_status() == TY_OK ? "out of memory" : ty_last_error());
    exit(1);
}

ty_dtype dtype_of_format(int64_t format) { return format == 0 ? TY_F32 : format == 1 ? TY_F16 : TY_BF16; }

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void print_profile(ty_profile *profile) {
    size_t length;
    check(ty_profile_format(profile, NULL, 0, &length));
    char *table = need(malloc(length + 1));
    check(ty_profile_format(profile, table, length + 1, &length));
    fprintf(stderr, "%s\n", table);
    free(table);
    ty_profile_free(profile);
}

/* SplitMix64, which NumPy can compute too. */
static uint64_t draw(job *j) {
    uint64_t x = ++j->drawn * UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static size_t count_of(ty_dims shape) {
    size_t count = 1;
    for (int i = 0; i < shape.rank; i++) {
        if (!__builtin_mul_overflow(count, (size_t)shape.at[i], &count)) continue;
        fprintf(stderr, "tarry-bench: a shape is too large\n");
        exit(1);
    }
    return count;
}

/* A sum of four uniform numbers is normal enough. */
ty_tensor *draw_normal(job *j, ty_dims shape, float mean, float deviation) {
    size_t count = count_of(shape);
    float *data = need(calloc(count + 1, sizeof *data));
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = draw(j), sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
        data[i] = ((float)sum - 131070.0F) / 37837.0F * deviation + mean;
    }
    ty_tensor *t = ty_from_data(data, count * sizeof *data, shape, TY_F32);
    free(data);
    check(ty_check(t));
    return t;
}

void input_normal(job *j, ty_dims shape) { j->inputs[j->input_count++] = draw_normal(j, shape, 0, 1); }

void input_normal_as(job *j, ty_dims shape, ty_dtype dtype) {
    ty_tensor **input = &j->inputs[j->input_count++];
    *input = ty_cast(draw_normal(j, shape, 0, 1), dtype);
    check(ty_eval(input, 1));
}

void input_integers(job *j, int64_t limit, ty_dims shape) {
    size_t count = count_of(shape);
    int64_t *data = need(calloc(count, sizeof *data));
    for (size_t i = 0; i < count; i++) data[i] = (int64_t)(draw(j) % (uint64_t)limit);
    j->inputs[j->input_count++] = ty_from_data(data, count * sizeof *data, shape, TY_I64);
    free(data);
}

void add_layer(job *j, ty_module *parent, const char *name, ty_dims shape, float mean) {
    ty_scope scope = ty_scope_open();
    ty_module *layer = need(ty_module_adopt(parent, name, ty_module_new()));
    check(ty_module_register_parameter(layer, "w", ty_parameter(draw_normal(j, shape, mean, 0.02F))));
    check(ty_module_register_parameter(layer, "b", ty_parameter(draw_normal(j, TY_DIMS(shape.at[0]), 0, 0.02F))));
    ty_scope_close(scope);
}

ty_tensor *weight_of(const ty_module *parent, const char *name) {
    return ty_module_tensor(ty_module_child(parent, name), "w");
}

ty_tensor *bias_of(const ty_module *parent, const char *name) {
    return ty_module_tensor(ty_module_child(parent, name), "b");
}

ty_tensor *linear(const ty_module *parent, const char *name, ty_tensor *x) {
    return ty_linear(x, weight_of(parent, name), bias_of(parent, name));
}

ty_tensor *attend(ty_tensor *q, ty_tensor *k, ty_tensor *v, ty_causal causal) {
    ty_attention_options options = ty_attention_defaults();
    options.causal = causal;
    return ty_scaled_dot_product_attention(q, k, v, &options);
}

ty_tensor *run_body(job *j, ty_tensor *const *in) {
    ty_tensor *out[MAX_TENSORS];
    check(j->function ? ty_call(j->function, in, j->input_count, out, j->output_count) : j->body(in, out, j));
    check(ty_eval(out, j->output_count));
    return out[j->output_count - 1];
}

static ty_tensor *call_body(job *j) { return run_body(j, j->inputs); }

void bind_body(job *j, ty_body body, size_t outputs) {
    j->call = call_body;
    j->body = body;
    j->output_count = outputs;
    if (!j->uncompiled) j->function = need(ty_compile(body, j, j->input_count, outputs, NULL));
}

static ty_status forward_body(ty_tensor *const *in, ty_tensor **out, void *user) {
    job *j = user;
    out[0] = j->forward(j, in);
    return ty_check(out[0]);
}

void bind_forward(job *j, forward_function forward) {
    j->forward = forward;
    bind_body(j, forward_body, 1);
}

static ty_status training_body(ty_tensor *const *in, ty_tensor **out, void *user) {
    job *j = user;
    out[0] = j->forward(j, in);
    ty_status status = ty_backward(out[0]);
    return status == TY_OK ? ty_optimizer_step(j->optimizer) : status;
}

void bind_training(job *j, forward_function loss, double learning_rate, double weight_decay) {
    ty_adam_options options = ty_adam_defaults();
    options.lr = learning_rate;
    options.weight_decay = weight_decay;
    j->optimizer = need(weight_decay > 0 ? ty_adamw_new(j->weights, &options) : ty_adam_new(j->weights, &options));
    if (ty_group_size(j->ranks) > 1) check(ty_optimizer_distribute(j->optimizer, j->ranks, NULL));
    j->forward = loss;
    bind_body(j, training_body, 1);
}

void job_free(job *j) {
    ty_function_free(j->function);
    ty_optimizer_free(j->optimizer);
    ty_module_free(j->weights);
}
