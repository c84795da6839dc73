/* Times functions with dynamic axes beside the same bodies compiled for one shape, from one row up. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_SHAPES 12
#define ENCODER_WIDTH INT64_C(384)
#define ENCODER_HEADS 6
#define ENCODER_LAYERS 6

static const char usage[] =
    "usage: tarry-bench-dynamic [--only NAME] [--threads N] [--seconds S] [--layers N] [--cpu-time] [--profile]\n"
    "\n"
    "  --only      prompt, decode, encoder or cnn, rather than all\n"
    "  --threads   by default, all cores\n"
    "  --seconds   how long to time each shape for, both ways together; by default 1\n"
    "  --layers    cut the transformers down to this many\n"
    "  --cpu-time  time one thread by its own clock, which a busy machine disturbs less\n"
    "  --profile   print the time of each kernel to stderr\n";

typedef struct options {
    const char *only;
    double seconds;
    int layers;
    bool cpu_time, profile;
} options;

/* A model of one input with two dynamic axes. */
typedef struct model {
    const char *name;
    void (*add_weights)(job *j);
    forward_function forward;
    void (*add_input)(job *j, const int64_t *extents);
    struct {
        int axis;
        const char *name;
        int64_t bound;
    } axes[2];
    int64_t shapes[MAX_SHAPES][2]; /* up to the first zero */
} model;

static ty_module *block_at(const job *j, int layer) {
    char name[16];
    snprintf(name, sizeof name, "%d", layer);
    return ty_module_child(j->weights, name);
}

static int encoder_layers(const job *j) { return j->layers && j->layers < ENCODER_LAYERS ? j->layers : ENCODER_LAYERS; }

static void add_encoder(job *j) {
    j->weights = need(ty_module_new());
    for (int layer = 0; layer < encoder_layers(j); layer++) {
        ty_module *block = need(ty_module_adopt(j->weights, NULL, ty_module_new()));
        const char *const squares[] = {"q", "k", "v", "proj"};
        for (size_t i = 0; i < COUNT_OF(squares); i++)
            add_layer(j, block, squares[i], TY_DIMS(ENCODER_WIDTH, ENCODER_WIDTH), 0);
        add_layer(j, block, "up", TY_DIMS(4 * ENCODER_WIDTH, ENCODER_WIDTH), 0);
        add_layer(j, block, "down", TY_DIMS(ENCODER_WIDTH, 4 * ENCODER_WIDTH), 0);
        add_layer(j, block, "ln1", TY_DIMS(ENCODER_WIDTH), 1);
        add_layer(j, block, "ln2", TY_DIMS(ENCODER_WIDTH), 1);
    }
}

static ty_tensor *heads_of(const ty_module *block, const char *name, ty_tensor *x) {
    return ty_transpose(ty_unflatten(linear(block, name, x), 2, TY_DIMS(ENCODER_HEADS, -1)), 1, 2);
}

static ty_tensor *add_and_norm(const ty_module *block, const char *name, ty_tensor *x, ty_tensor *y) {
    return ty_layer_norm(ty_add(x, y), TY_DIMS(ENCODER_WIDTH), weight_of(block, name), bias_of(block, name), 1e-5);
}

/* BERT's blocks, at the size of MiniLM. */
static ty_tensor *encode(job *j, ty_tensor *const *in) {
    ty_tensor *x = in[0];
    for (int layer = 0; layer < encoder_layers(j); layer++) {
        const ty_module *block = block_at(j, layer);
        ty_tensor *q = heads_of(block, "q", x), *k = heads_of(block, "k", x), *v = heads_of(block, "v", x);
        ty_tensor *mixed = ty_flatten(ty_transpose(attend(q, k, v, TY_CAUSAL_NONE), 1, 2), 2, 3);
        x = add_and_norm(block, "ln1", x, linear(block, "proj", mixed));
        x = add_and_norm(block, "ln2", x, linear(block, "down", ty_gelu(linear(block, "up", x))));
    }
    return x;
}

static const int64_t cnn_channels[] = {3, 32, 64, 128, 256};

static void add_cnn(job *j) {
    j->weights = need(ty_module_new());
    for (size_t i = 1; i < COUNT_OF(cnn_channels); i++) {
        ty_module *block = need(ty_module_adopt(j->weights, NULL, ty_module_new()));
        add_layer(j, block, "down", TY_DIMS(cnn_channels[i], cnn_channels[i - 1], 3, 3), 0);
        add_layer(j, block, "same", TY_DIMS(cnn_channels[i], cnn_channels[i], 3, 3), 0);
    }
    add_layer(j, j->weights, "fc", TY_DIMS(1000, cnn_channels[COUNT_OF(cnn_channels) - 1]), 0);
}

static ty_tensor *convolve(const ty_module *block, const char *name, ty_tensor *x, int64_t stride) {
    ty_conv_options how = ty_conv_defaults();
    how.stride = TY_DIMS(stride);
    how.padding = TY_DIMS(1);
    return ty_conv2d(x, weight_of(block, name), bias_of(block, name), &how);
}

/* Four stages that each halve the image, with a residual convolution; then a global mean and a classifier. */
static ty_tensor *classify(job *j, ty_tensor *const *in) {
    ty_tensor *x = in[0];
    for (int stage = 0; stage + 1 < (int)COUNT_OF(cnn_channels); stage++) {
        x = ty_relu(convolve(block_at(j, stage), "down", x, 2));
        x = ty_relu(ty_add(x, convolve(block_at(j, stage), "same", x, 1)));
    }
    return linear(j->weights, "fc", ty_mean(x, TY_DIMS(2, 3), false));
}

static void add_tokens(job *j, const int64_t *extents) { input_integers(j, 1000, TY_DIMS(extents[0], extents[1])); }
static void add_states(job *j, const int64_t *extents) {
    input_normal(j, TY_DIMS(extents[0], extents[1], ENCODER_WIDTH));
}
static void add_image(job *j, const int64_t *extents) { input_normal(j, TY_DIMS(1, 3, extents[0], extents[1])); }

static const model models[] = {
    {"prompt",
     gpt2_add_weights,
     gpt2_prompt,
     add_tokens,
     {{0, "batch", 8}, {1, "length", 1024}},
     {{1, 1}, {1, 2}, {1, 4}, {1, 5}, {1, 8}, {1, 16}, {1, 33}, {1, 128}, {1, 512}, {2, 2}, {4, 32}}},
    {"decode",
     gpt2_add_weights_and_caches,
     gpt2_continue,
     add_tokens,
     {{0, "batch", 8}, {1, "length", 64}},
     {{1, 1}, {1, 3}, {2, 1}, {4, 1}, {8, 1}}},
    {"encoder",
     add_encoder,
     encode,
     add_states,
     {{0, "batch", 64}, {1, "length", 512}},
     {{1, 1}, {1, 3}, {1, 7}, {1, 12}, {1, 32}, {1, 128}, {1, 512}, {2, 6}, {8, 16}, {8, 128}}},
    {"cnn",
     add_cnn,
     classify,
     add_image,
     {{2, "height", 1024}, {3, "width", 1024}},
     {{16, 16}, {32, 32}, {64, 64}, {100, 150}, {224, 224}, {480, 640}}},
};

static double now(const options *o) {
    if (!o->cpu_time) return seconds_now();
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

static double time_call(job *j, ty_function *f, const options *o) {
    ty_scope scope = ty_scope_open();
    j->function = f;
    double start = now(o);
    j->call(j);
    check(ty_synchronize());
    double seconds = now(o) - start;
    ty_scope_close(scope);
    return seconds;
}

static void profile_call(job *j, ty_function *f, const options *o) {
    ty_profile *profile = need(ty_profile_start());
    for (int i = 0; i < 5; i++) time_call(j, f, o);
    print_profile(profile);
}

/* The two take turns, and each counts its least time. The first calls compile, and then pack the weights. */
static void compare_at(const model *m, job *j, ty_function *dynamic, const int64_t *extents, const options *o) {
    ty_scope scope = ty_scope_open();
    j->input_count = 0;
    m->add_input(j, extents);
    bind_forward(j, m->forward);
    ty_function *functions[] = {j->function, dynamic};
    double least[2] = {1e9, 1e9}, deadline = 0;
    for (int round = 0; round < 5 || now(o) < deadline; round++) {
        if (round == 2) deadline = now(o) + o->seconds;
        for (int i = 0; i < 2; i++) {
            double seconds = time_call(j, functions[i], o);
            if (seconds < least[i]) least[i] = seconds;
        }
    }
    printf("%-8s %4lld x %-4lld %10.3f %10.3f %6.2f %9.1f\n", m->name, (long long)extents[0], (long long)extents[1],
           1e3 * least[0], 1e3 * least[1], least[1] / least[0], (double)ty_stat(TY_STAT_BYTES_KEPT) / (1 << 20));
    fflush(stdout);
    for (int i = 0; o->profile && i < 2; i++) profile_call(j, functions[i], o);
    ty_function_free(functions[0]);
    ty_scope_close(scope);
}

static void compare(const model *m, const options *o) {
    ty_scope scope = ty_scope_open();
    job j = {.layers = o->layers, .input_count = 1};
    m->add_weights(&j);
    bind_forward(&j, m->forward);
    ty_function *dynamic = j.function;
    for (int i = 0; i < 2; i++)
        check(ty_function_dynamic(dynamic, 0, m->axes[i].axis, m->axes[i].name, m->axes[i].bound));
    for (int i = 0; i < MAX_SHAPES && m->shapes[i][0]; i++) compare_at(m, &j, dynamic, m->shapes[i], o);
    j.function = dynamic;
    job_free(&j);
    ty_scope_close(scope);
}

static _Noreturn void refuse(const char *problem, const char *word) {
    fprintf(stderr, "tarry-bench-dynamic: %s: %s\n%s", problem, word, usage);
    exit(2);
}

static double positive_number(const char *flag, const char *word) {
    char *end = NULL;
    double value = word ? strtod(word, &end) : 0;
    if (!word || *end || !(value > 0 && value <= 1e6)) refuse("a positive number must follow", flag);
    return value;
}

static const char *model_name(const char *flag, const char *word) {
    for (size_t i = 0; word && i < COUNT_OF(models); i++)
        if (strcmp(models[i].name, word) == 0) return word;
    refuse("a workload must follow", flag);
}

static options parse(char **words) {
    options o = {.seconds = 1};
    for (; *words; words++) {
        const char *flag = *words;
        if (strcmp(flag, "--only") == 0) {
            o.only = model_name(flag, *++words);
        } else if (strcmp(flag, "--threads") == 0) {
            check(ty_set_threads((int)positive_number(flag, *++words)));
        } else if (strcmp(flag, "--seconds") == 0) {
            o.seconds = positive_number(flag, *++words);
        } else if (strcmp(flag, "--layers") == 0) {
            o.layers = (int)positive_number(flag, *++words);
        } else if (strcmp(flag, "--cpu-time") == 0) {
            o.cpu_time = true;
        } else if (strcmp(flag, "--profile") == 0) {
            o.profile = true;
        } else if (strcmp(flag, "--help") == 0) {
            fputs(usage, stdout);
            exit(0);
        } else {
            refuse("unknown option", flag);
        }
    }
    if (o.cpu_time) check(ty_set_threads(1));
    return o;
}

int main(int argc, char **argv) {
    options o = parse(argv + (argc > 0));
    ty_set_grad_enabled(false);
    printf("%-8s %11s %10s %10s %6s %9s\n", "workload", "extents", "static ms", "dynamic ms", "ratio", "kept MiB");
    for (size_t i = 0; i < COUNT_OF(models); i++)
        if (!o.only || strcmp(o.only, models[i].name) == 0) compare(&models[i], &o);
    return 0;
}
