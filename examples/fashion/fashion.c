#include "fashion.h"

#include "idx.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { EVALUATION_BATCH = 500 };

/* Takes the file without .gz only if the gzipped one is not there. */
static ty_tensor *load_file(const char *folder, const char *part, const char *contents, int rank) {
    char plain[PATH_MAX], gzipped[PATH_MAX + sizeof ".gz"];
    snprintf(plain, sizeof plain, "%s/%s-%s-idx%d-ubyte", folder, part, contents, rank);
    snprintf(gzipped, sizeof gzipped, "%s.gz", plain);
    bool has_gzipped = access(gzipped, F_OK) == 0, has_plain = access(plain, F_OK) == 0;
    ty_tensor *tensor = idx_read(has_plain && !has_gzipped ? plain : gzipped, rank);
    if (!has_gzipped && !has_plain)
        fprintf(stderr, "Install Debian's dataset-fashion-mnist, or give the folder of the four files with --data.\n");
    if (!tensor || ty_check(tensor) == TY_OK) return tensor;
    fprintf(stderr, "%s\n", ty_last_error());
    return NULL;
}

bool fashion_load(const char *folder, const char *part, fashion_set *set) {
    set->images = load_file(folder, part, "images", 3);
    set->labels = set->images ? load_file(folder, part, "labels", 1) : NULL;
    if (!set->labels) return false;
    set->count = ty_numel(set->labels);
    ty_dims shape = ty_shape(set->images);
    if (shape.at[0] == set->count && shape.at[1] == FASHION_SIDE && shape.at[2] == FASHION_SIDE) return true;
    fprintf(stderr,
            "%s/%s-* hold %" PRId64 " labels and %" PRId64 " images of %" PRId64 " x %" PRId64
            "; expected an image of %d x %d for each label\n",
            folder, part, set->count, shape.at[0], shape.at[1], shape.at[2], FASHION_SIDE, FASHION_SIDE);
    return false;
}

ty_tensor *fashion_pixels(ty_tensor *images) { return ty_unsqueeze(ty_div(images, ty_float(255)), 1); }

static bool append(ty_module *network, ty_module *layer) { return ty_module_adopt(network, NULL, layer) != NULL; }

static bool append_perceptron(ty_module *network) {
    return append(network, ty_flatten_new(1, -1)) &&
           append(network, ty_linear_new((int64_t)FASHION_SIDE * FASHION_SIDE, 256, true)) &&
           append(network, ty_activation_new(ty_relu)) && append(network, ty_linear_new(256, FASHION_CLASSES, true));
}

static bool append_convolution(ty_module *network, int64_t in, int64_t out) {
    return append(network, ty_conv2d_new(in, out, TY_DIMS(3, 3), true, NULL)) &&
           append(network, ty_activation_new(ty_relu)) && append(network, ty_max_pool2d_new(TY_DIMS(2, 2), NULL));
}

/* The images shrink from 28 pixels a side to 13, and then to 5. */
static bool append_convolutional(ty_module *network) {
    return append_convolution(network, 1, 32) && append_convolution(network, 32, 64) &&
           append(network, ty_flatten_new(1, -1)) &&
           append(network, ty_linear_new((int64_t)64 * 5 * 5, FASHION_CLASSES, true));
}

ty_module *fashion_network(bool convolutional) {
    ty_module *network = ty_sequential_new();
    if (convolutional ? append_convolutional(network) : append_perceptron(network)) return network;
    ty_module_free(network);
    return NULL;
}

ty_status fashion_accuracy(ty_module *network, const fashion_set *set, double *accuracy) {
    ty_status status = TY_OK;
    double right = 0;
    for (int64_t first = 0; status == TY_OK && first < set->count; first += EVALUATION_BATCH) {
        ty_scope scope = ty_scope_open();
        ty_set_grad_enabled(false);
        ty_tensor *images = ty_slice(set->images, 0, first, first + EVALUATION_BATCH, 1);
        ty_tensor *labels = ty_slice(set->labels, 0, first, first + EVALUATION_BATCH, 1);
        ty_tensor *guesses = ty_argmax(ty_forward(network, fashion_pixels(images)), TY_DIMS(1), false, TY_I64);
        double hits = 0;
        status = ty_item(ty_sum(ty_eq(guesses, labels), TY_ALL, false), &hits);
        right += hits;
        ty_scope_close(scope);
    }
    *accuracy = right / (double)set->count;
    return status;
}

static ty_status predict(ty_tensor *const *in, ty_tensor **out, void *network) {
    out[0] = ty_softmax(ty_forward(network, fashion_pixels(in[0])), 1);
    out[1] = ty_argmax(out[0], TY_DIMS(1), false, TY_I64);
    return ty_check(out[1]);
}

ty_status fashion_save(ty_module *network, const char *path) {
    ty_save_options options = ty_save_defaults();
    options.module = network;
    options.input_names = (const char *const[]){"images"};
    options.input_count = 1;
    options.output_names = (const char *const[]){"chances", "labels"};
    options.output_count = 2;

    ty_tensor *example = ty_zeros(TY_DIMS(1, FASHION_SIDE, FASHION_SIDE), TY_U8);
    ty_function *f = ty_compile(predict, network, 1, 2, NULL);
    ty_status status = f ? ty_function_dynamic(f, 0, 0, "batch", 1024) : ty_last_status();
    if (status == TY_OK) status = ty_function_trace(f, &example, 1);
    if (status == TY_OK) status = ty_function_save(f, path, &options);
    ty_function_free(f);
    return status;
}
