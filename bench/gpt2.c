/* GPT-2 124M with random weights: one step of training, a prompt, and decoding. */
#include "bench.h"

#include <stdio.h>

#define VOCABULARY 50257
#define CONTEXT 1024
#define LAYERS 12
#define HEADS 12
#define WIDTH INT64_C(768)
#define BATCH INT64_C(4)
#define LENGTH 64
/* Decoding goes round the positions from the prompt's end to the cache's. */
#define PROMPT 32
#define CACHE 96
#define MOST_SEQUENCES 8

static int layer_count(const job *j) { return j->layers && j->layers < LAYERS ? j->layers : LAYERS; }

static ty_module *block_at(const job *j, int layer) {
    char name[16];
    snprintf(name, sizeof name, "h.%d", layer);
    return ty_module_child(j->weights, name);
}

void gpt2_add_weights(job *j) {
    ty_scope scope = ty_scope_open();
    ty_module *root = j->weights = need(ty_module_new());
    check(
        ty_module_register_parameter(root, "wte", ty_parameter(draw_normal(j, TY_DIMS(VOCABULARY, WIDTH), 0, 0.02F))));
    check(ty_module_register_parameter(root, "wpe", ty_parameter(draw_normal(j, TY_DIMS(CONTEXT, WIDTH), 0, 0.02F))));
    ty_module *blocks = need(ty_module_adopt(root, "h", ty_module_new()));
    for (int layer = 0; layer < layer_count(j); layer++) {
        ty_module *block = need(ty_module_adopt(blocks, NULL, ty_module_new()));
        add_layer(j, block, "ln1", TY_DIMS(WIDTH), 1);
        add_layer(j, block, "ln2", TY_DIMS(WIDTH), 1);
        add_layer(j, block, "qkv", TY_DIMS(3 * WIDTH, WIDTH), 0);
        add_layer(j, block, "proj", TY_DIMS(WIDTH, WIDTH), 0);
        add_layer(j, block, "up", TY_DIMS(4 * WIDTH, WIDTH), 0);
        add_layer(j, block, "down", TY_DIMS(WIDTH, 4 * WIDTH), 0);
    }
    add_layer(j, root, "ln_f", TY_DIMS(WIDTH), 1);
    ty_scope_close(scope);
}

static ty_tensor *norm(const ty_module *parent, const char *name, ty_tensor *x) {
    return ty_layer_norm(x, TY_DIMS(WIDTH), weight_of(parent, name), bias_of(parent, name), 1e-5);
}

/* Stores the new tokens' keys or values, and gives all of them up to there. */
static ty_tensor *remember(ty_tensor *cache, ty_tensor *position, ty_tensor *fresh) {
    cache = ty_narrow_at(cache, 0, ty_int(0), ty_size(fresh, 0));
    check(ty_copy_(ty_narrow_at(cache, 2, position, ty_size(fresh, 2)), fresh));
    return ty_narrow_at(cache, 2, ty_int(0), ty_add(position, ty_size(fresh, 2)));
}

/* With a position, the block has a cache. */
static ty_tensor *attention(const ty_module *block, ty_tensor *x, ty_tensor *position) {
    ty_tensor *parts[3];
    check(ty_split(linear(block, "qkv", x), WIDTH, -1, parts, 3));
    for (int i = 0; i < 3; i++) parts[i] = ty_transpose(ty_unflatten(parts[i], 2, TY_DIMS(HEADS, WIDTH / HEADS)), 1, 2);
    if (position) {
        parts[1] = remember(ty_module_tensor(block, "keys"), position, parts[1]);
        parts[2] = remember(ty_module_tensor(block, "values"), position, parts[2]);
    }
    ty_tensor *heads = attend(parts[0], parts[1], parts[2], position ? TY_CAUSAL_END : TY_CAUSAL_START);
    return linear(block, "proj", ty_flatten(ty_transpose(heads, 1, 2), 2, 3));
}

static ty_tensor *blocks(const job *j, ty_tensor *x, ty_tensor *position) {
    for (int layer = 0; layer < layer_count(j); layer++) {
        const ty_module *block = block_at(j, layer);
        x = ty_add(x, attention(block, norm(block, "ln1", x), position));
        x = ty_add(x, linear(block, "down", ty_gelu_tanh(linear(block, "up", norm(block, "ln2", x)))));
    }
    return x;
}

static ty_tensor *logits(const job *j, ty_tensor *x) {
    return ty_linear(norm(j->weights, "ln_f", x), ty_module_tensor(j->weights, "wte"), NULL);
}

static ty_tensor *loss(job *j, ty_tensor *const *in) {
    ty_tensor *x = ty_embedding(in[0], ty_module_tensor(j->weights, "wte"), NULL);
    x = ty_add(x, ty_narrow(ty_module_tensor(j->weights, "wpe"), 0, 0, ty_shape(in[0]).at[1]));
    return ty_cross_entropy(ty_flatten(logits(j, blocks(j, x, NULL)), 0, 1), in[1], NULL);
}

/* numbers: the batch and the length, unless they are 0. */
void build_gpt2_step(job *j) {
    int64_t batch = j->numbers[0] ? j->numbers[0] : BATCH, length = j->numbers[1] ? j->numbers[1] : LENGTH;
    input_integers(j, VOCABULARY, TY_DIMS(batch, length));
    input_integers(j, VOCABULARY, TY_DIMS(ty_numel(j->inputs[0])));
    gpt2_add_weights(j);
    bind_training(j, loss, 1e-4, 0.01);
}

enum { STEP_FORMAT = 2, STEP_BUDGET };

static ty_tensor *mixed_loss(job *j, ty_tensor *const *in) {
    check(ty_set_autocast(dtype_of_format(j->numbers[STEP_FORMAT])));
    return loss(j, in);
}

/* numbers: those of the step, then the format to autocast to, and a memory budget in MiB or 0. */
void build_gpt2_lean_step(job *j) {
    build_gpt2_step(j);
    j->forward = mixed_loss;
    int64_t mib = j->numbers[STEP_BUDGET] < INT32_MAX ? j->numbers[STEP_BUDGET] : INT32_MAX;
    if (mib) check(ty_function_set_memory_budget(j->function, mib << 20));
}

static ty_tensor *next_token(job *j, ty_tensor *const *in) {
    ty_tensor *meaning = ty_narrow_at(ty_module_tensor(j->weights, "wte"), 0, in[0], ty_int(1));
    ty_tensor *place = ty_narrow_at(ty_module_tensor(j->weights, "wpe"), 0, in[1], ty_int(1));
    return ty_argmax(logits(j, blocks(j, ty_unsqueeze(ty_add(meaning, place), 0), in[1])), TY_ALL, false, TY_I64);
}

enum { WEIGHT_FORMAT, LAST_TOKEN, TOKENS_MADE };

static ty_tensor *decode(job *j) {
    ty_set_grad_enabled(false);
    int64_t position = PROMPT + j->numbers[TOKENS_MADE]++ % (CACHE - PROMPT);
    ty_tensor *token = run_body(j, (ty_tensor *[]){ty_int(j->numbers[LAST_TOKEN]), ty_int(position)});
    check(ty_read(token, &j->numbers[LAST_TOKEN], sizeof(int64_t), TY_I64));
    return token;
}

static void add_caches(job *j, int64_t sequences) {
    for (int layer = 0; layer < layer_count(j); layer++) {
        ty_dims shape = TY_DIMS(sequences, HEADS, CACHE, WIDTH / HEADS);
        check(ty_module_register_buffer(block_at(j, layer), "keys", draw_normal(j, shape, 0, 1)));
        check(ty_module_register_buffer(block_at(j, layer), "values", draw_normal(j, shape, 0, 1)));
    }
}

void gpt2_add_weights_and_caches(job *j) {
    gpt2_add_weights(j);
    add_caches(j, MOST_SEQUENCES);
}

static ty_tensor *last_logits(const job *j, ty_tensor *tokens, ty_tensor *position) {
    ty_tensor *length = ty_size(tokens, 1), *x = ty_embedding(tokens, ty_module_tensor(j->weights, "wte"), NULL);
    x = ty_add(x, ty_narrow_at(ty_module_tensor(j->weights, "wpe"), 0, position ? position : ty_int(0), length));
    return logits(j, ty_narrow_at(blocks(j, x, position), 1, ty_sub(length, ty_int(1)), ty_int(1)));
}

ty_tensor *gpt2_prompt(job *j, ty_tensor *const *in) { return last_logits(j, in[0], NULL); }
ty_tensor *gpt2_continue(job *j, ty_tensor *const *in) { return last_logits(j, in[0], ty_int(PROMPT)); }

/* The weights and the cache are f32, or for a format of 1 or 2, f16 or bf16. */
void build_gpt2_decode(job *j) {
    gpt2_add_weights(j);
    add_caches(j, 1);
    if (j->numbers[WEIGHT_FORMAT]) check(ty_module_cast(j->weights, dtype_of_format(j->numbers[WEIGHT_FORMAT])));
    j->numbers[LAST_TOKEN] = 1;
    j->input_count = 2;
    bind_forward(j, next_token);
    j->call = decode;
}
