/* A node draws afresh at each call, from the thread's default generator. One with a seed starts from that at each call,
 * and so always draws the same. */
#include "operators/operands.h"

#include <string.h>

typedef enum distribution { NORMAL, UNIFORM, BERNOULLI, MULTINOMIAL } distribution;

static ty_tensor *draw(onnx_call *c, distribution kind, ty_generator *generator) {
    bool has_model = onnx_has(c, 0);
    ty_dtype dtype = onnx_dtype(c, "dtype", kind == MULTINOMIAL ? TY_I32 : has_model ? c->in[0]->dtype : TY_F32);
    if (!has_model && !onnx_required(c, "shape", ONNX_INTS)) return NULL;
    ty_dims shape = has_model ? c->in[0]->shape : onnx_ints(c, "shape", TY_SCALAR);
    switch (kind) {
    case NORMAL: return ty_normal(onnx_float(c, "mean", 0), onnx_float(c, "scale", 1), shape, dtype, generator);
    case UNIFORM: return ty_uniform(onnx_float(c, "low", 0), onnx_float(c, "high", 1), shape, dtype, generator);
    case BERNOULLI: return ty_cast(ty_bernoulli(onnx_input(c, 0), generator), dtype);
    case MULTINOMIAL: break;
    }
    ty_tensor *weights = ty_softmax(onnx_wide_input(c, 0), -1);
    return ty_cast(ty_multinomial(weights, onnx_count(c, "sample_size", 1, 1), true, generator), dtype);
}

static ty_tensor *seeded_draw(onnx_call *c) {
    const onnx_attribute *seed = onnx_attribute_of(c, "seed", ONNX_FLOAT);
    uint32_t bits = 0;
    if (seed) memcpy(&bits, seed->floats, sizeof bits);
    ty_generator *generator = seed ? ty_generator_new(bits) : NULL;
    /* A trace captures the generator, so each call must seed it again. */
    bool is_ready = !seed || onnx_ok(c, generator ? ty_generator_manual_seed(generator, bits) : ty_last_status());
    ty_tensor *values = is_ready ? draw(c, (distribution)c->node->row->variant, generator) : NULL;
    ty_generator_free(generator);
    return values;
}

const onnx_operator onnx_random_operators[] = {
    {"Bernoulli", 15, 1, 1, .build = seeded_draw, .variant = BERNOULLI},
    {"Multinomial", 7, 1, 1, .build = seeded_draw, .variant = MULTINOMIAL},
    {"RandomNormal", 1, 0, 0, .build = seeded_draw, .variant = NORMAL},
    {"RandomNormalLike", 1, 1, 1, .build = seeded_draw, .variant = NORMAL},
    {"RandomUniform", 1, 0, 0, .build = seeded_draw, .variant = UNIFORM},
    {"RandomUniformLike", 1, 1, 1, .build = seeded_draw, .variant = UNIFORM},
    {0},
};
