#include "transformer.h"

#include "scratch.h"
#include "support.h"

static ty_module *new_block(int64_t width) {
    ty_module *block = ty_module_new(), *mlp = ty_module_adopt(block, "mlp", ty_sequential_new());
    ty_module_adopt(block, "norm", ty_layer_norm_new(TY_DIMS(width), NULL));
    ty_module_adopt(block, "qkv", ty_linear_new(width, 3 * width, true));
    ty_module_adopt(block, "out", ty_linear_new(width, width, true));
    ty_module_adopt(mlp, NULL, ty_layer_norm_new(TY_DIMS(width), NULL));
    ty_module_adopt(mlp, NULL, ty_linear_new(width, TRANSFORMER_MLP_RATIO * width, true));
    ty_module_adopt(mlp, NULL, ty_activation_new(ty_gelu));
    ty_module_adopt(mlp, NULL, ty_linear_new(TRANSFORMER_MLP_RATIO * width, width, true));
    return block;
}

static ty_status evaluate_tensor(const ty_module_entry *entry, void *user) {
    (void)user;
    return ty_eval(&entry->tensor, 1);
}

ty_module *transformer_new(int layers, int64_t width, ty_dtype dtype) {
    expect_ok(ty_manual_seed(1));
    ty_module *blocks = ty_module_new();
    for (int i = 0; i < layers; i++) ty_module_adopt(blocks, NULL, new_block(width));
    expect_ok(ty_module_cast(blocks, dtype));
    expect_ok(ty_module_visit(blocks, TY_ENTRY_PARAMETER, evaluate_tensor, NULL));
    return blocks;
}

static ty_tensor *through(const ty_module *parent, const char *name, ty_tensor *x) {
    return ty_forward(ty_module_child(parent, name), x);
}

static ty_tensor *attend(const ty_module *block, ty_tensor *x) {
    ty_attention_options options = ty_attention_defaults();
    options.causal = TY_CAUSAL_START;
    ty_tensor *qkv[3];
    expect_ok(ty_split(through(block, "qkv", x), ty_extent(x, -1), -1, qkv, 3));
    for (int i = 0; i < 3; i++)
        qkv[i] = ty_transpose(ty_unflatten(qkv[i], 2, TY_DIMS(-1, TRANSFORMER_HEAD_WIDTH)), 1, 2);
    ty_tensor *heads = ty_scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], &options);
    return through(block, "out", ty_flatten(ty_transpose(heads, 1, 2), 2, 3));
}

ty_tensor *transformer_forward(const ty_module *blocks, ty_tensor *x) {
    for (int i = 0; ty_module_has(blocks, formatted("%d", i)); i++) {
        const ty_module *block = ty_module_child(blocks, formatted("%d", i));
        x = ty_add(x, attend(block, through(block, "norm", x)));
        x = ty_add(x, through(block, "mlp", x));
    }
    return x;
}

ty_status transformer_gradients(ty_tensor *const *in, ty_tensor **out, void *blocks) {
    out[0] = ty_mean(ty_square(ty_cast(transformer_forward(blocks, in[0]), TY_F32)), TY_ALL, false);
    return ty_backward(out[0]);
}
