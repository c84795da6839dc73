/* Initialisers. Each is an ordinary write, made with the grad mode off. */
#include <tarry/init.h>

#include "base/memory.h"
#include "frontend/nn/argument.h"
#include "frontend/nn/generator.h"
#include "frontend/tensor/tensor.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/promote.h"

#include <math.h>

typedef ty_status (*filler)(ty_tensor *t, double a, double b, ty_generator *generator);

static ty_status without_grad(filler fill, ty_tensor *t, double a, double b, ty_generator *generator) {
    bool grad_mode = node_set_grad_mode(false);
    ty_status status = fill(t, a, b, generator);
    node_set_grad_mode(grad_mode);
    return status;
}

static ty_status end_with_draw(call *c, const draw *d, ty_tensor *t, node *values) {
    bool grad_mode = node_set_grad_mode(false);
    ty_status status = draw_into(c, d, t, values);
    node_set_grad_mode(grad_mode);
    return status;
}

ty_status ty_init_constant_(ty_tensor *t, double value) {
    call c = call_begin("init_constant_");
    bool grad_mode = node_set_grad_mode(false);
    ty_status status = call_write(&c, t, literal_scalar(call_input(&c, t), value));
    node_set_grad_mode(grad_mode);
    return status;
}

ty_status ty_init_uniform_(ty_tensor *t, double low, double high, ty_generator *generator) {
    return without_grad(ty_uniform_, t, low, high, generator);
}

ty_status ty_init_normal_(ty_tensor *t, double mean, double std, ty_generator *generator) {
    return without_grad(ty_normal_, t, mean, std, generator);
}

ty_status ty_init_trunc_normal_(ty_tensor *t, double mean, double std, double low, double high,
                                ty_generator *generator) {
    call c = call_begin("init_trunc_normal_");
    node *like = promote_require_float(call_input(&c, t));
    if (!like) return call_end(&c, error_status());
    if (!(isfinite(mean) && isfinite(std) && std > 0 && low <= high))
        return call_end(&c, error_set(TY_ERROR_ARGUMENT,
                                      "the mean is %s, std %s and the range %s to %s; expected finite moments, a "
                                      "positive std and a range in order",
                                      number_name(mean).text, number_name(std).text, number_name(low).text,
                                      number_name(high).text));
    ty_dims shape = node_shape(like);
    draw d = draw_begin(&c, generator);
    return end_with_draw(&c, &d, t, random_truncated_normal(&d.stream, mean, std, low, high, &shape, like->dtype));
}

double ty_init_calculate_gain(ty_nonlinearity nonlinearity, double negative_slope) {
    switch (nonlinearity) {
    case TY_NONLINEARITY_LINEAR:
    case TY_NONLINEARITY_SIGMOID: return 1;
    case TY_NONLINEARITY_TANH: return 5.0 / 3;
    case TY_NONLINEARITY_RELU: return M_SQRT2;
    case TY_NONLINEARITY_LEAKY_RELU: return sqrt(2 / (1 + negative_slope * negative_slope));
    case TY_NONLINEARITY_SELU: return 0.75;
    }
    return NAN;
}

/* A float tensor of fixed shape (out, in, kernel_size...), or NULL. */
static node *weight_input(call *c, ty_tensor *t) {
    node *weight = promote_require_float(call_input(c, t));
    if (!weight) return NULL;
    ty_dims shape = node_shape(weight);
    if (shape.rank >= 2 && shape_is_static(&shape)) return weight;
    return error_null(TY_ERROR_SHAPE, "the tensor has shape %s; expected a fixed shape (out, in, ...)",
                      shape_name(&shape).text);
}

/* Ends the call by drawing with a standard deviation of gain / sqrt(fan), where the fan is a mix of the two. */
static ty_status scale_to_fan(call *c, ty_tensor *t, bool uniform, double gain, double share_of_fan_in,
                              ty_generator *generator) {
    node *weight = weight_input(c, t);
    if (!weight || !argument_within(gain, 0, INFINITY, "the gain")) return call_end(c, error_status());
    if (weight->count == 0) return call_end(c, TY_OK);
    double fan_in = (double)weight->count / (double)weight->extents[0];
    double fan_out = (double)weight->count / (double)weight->extents[1];
    double std = gain / sqrt(share_of_fan_in * fan_in + (1 - share_of_fan_in) * fan_out);
    double bound = sqrt(3) * std;
    return call_end(c, uniform ? ty_init_uniform_(t, -bound, bound, generator) : ty_init_normal_(t, 0, std, generator));
}

ty_status ty_init_xavier_uniform_(ty_tensor *t, double gain, ty_generator *generator) {
    call c = call_begin("init_xavier_uniform_");
    return scale_to_fan(&c, t, true, gain, 0.5, generator);
}

ty_status ty_init_xavier_normal_(ty_tensor *t, double gain, ty_generator *generator) {
    call c = call_begin("init_xavier_normal_");
    return scale_to_fan(&c, t, false, gain, 0.5, generator);
}

static ty_status kaiming(const char *name, ty_tensor *t, bool uniform, double negative_slope, ty_fan fan,
                         ty_nonlinearity nonlinearity, ty_generator *generator) {
    call c = call_begin(name);
    if (!argument_counts(fan, TY_FAN_IN, TY_FAN_OUT, "fan") ||
        !argument_counts(nonlinearity, TY_NONLINEARITY_LINEAR, TY_NONLINEARITY_SELU, "nonlinearity"))
        return call_end(&c, error_status());
    double gain = ty_init_calculate_gain(nonlinearity, negative_slope);
    return scale_to_fan(&c, t, uniform, gain, fan == TY_FAN_IN ? 1 : 0, generator);
}

ty_status ty_init_kaiming_uniform_(ty_tensor *t, double negative_slope, ty_fan fan, ty_nonlinearity nonlinearity,
                                   ty_generator *generator) {
    return kaiming("init_kaiming_uniform_", t, true, negative_slope, fan, nonlinearity, generator);
}

ty_status ty_init_kaiming_normal_(ty_tensor *t, double negative_slope, ty_fan fan, ty_nonlinearity nonlinearity,
                                  ty_generator *generator) {
    return kaiming("init_kaiming_normal_", t, false, negative_slope, fan, nonlinearity, generator);
}

static double dot(const double *a, const double *b, int64_t length) {
    double sum = 0;
    for (int64_t i = 0; i < length; i++) sum += a[i] * b[i];
    return sum;
}

/* The modified Gram-Schmidt process. Of normal rows it makes a uniformly distributed orthonormal set. */
static void orthonormalise(double *rows, int64_t count, int64_t length) {
    for (int64_t r = 0; r < count; r++) {
        double *row = rows + r * length;
        for (const double *earlier = rows; earlier < row; earlier += length) {
            double overlap = dot(row, earlier, length);
            for (int64_t i = 0; i < length; i++) row[i] -= overlap * earlier[i];
        }
        double norm = sqrt(dot(row, row, length));
        for (int64_t i = 0; i < length; i++) row[i] /= norm;
    }
}

static node *orthogonal_like(const node *weight, random_stream *stream) {
    int64_t height = weight->extents[0], width = weight->count / height;
    ty_dims wide = height <= width ? TY_DIMS(height, width) : TY_DIMS(width, height);
    node *normal = random_normal(stream, 0, 1, &wide, TY_F64);
    double *rows = normal ? memory_zeroed((size_t)weight->count, sizeof *rows) : NULL;
    node *matrix = NULL;
    if (rows && tensor_read_node(normal, rows) == TY_OK) {
        orthonormalise(rows, wide.at[0], wide.at[1]);
        matrix = tensor_node_from_data(rows, &wide, TY_F64, weight->backend);
    }
    memory_free(rows);
    return move_reshape_as(height <= width ? matrix : move_transpose(matrix, 0, 1), weight);
}

ty_status ty_init_orthogonal_(ty_tensor *t, double gain, ty_generator *generator) {
    call c = call_begin("init_orthogonal_");
    node *weight = weight_input(&c, t);
    if (!weight) return call_end(&c, error_status());
    if (weight->count == 0) return call_end(&c, TY_OK);
    draw d = draw_begin(&c, generator);
    node *matrix = orthogonal_like(weight, &d.stream);
    return end_with_draw(&c, &d, t, node_binary(OP_MUL, matrix, literal_scalar(matrix, gain)));
}
