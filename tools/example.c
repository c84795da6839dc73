/* An example of a function's inputs, for timing it or for tracing it: the user's .npy files, or else made-up tensors.
 */
#include "tool.h"

#include <inttypes.h>
#include <string.h>

/* What a file leaves open is guessed from where the axis first appears. */
static int64_t usual_extent(const ty_tensor_info *info, int axis, int64_t batch) {
    enum { CHANNELS = 3, SIDE = 224, LENGTH = 128 };
    if (axis == 0) return batch;
    if (info->shape.rank == 4 && strcasestr(info->dynamic[axis], "channel")) return CHANNELS;
    bool is_image = info->shape.rank == 4 && axis >= 2 && (info->dynamic[1] || info->shape.at[1] <= 4);
    return is_image ? SIDE : LENGTH;
}

static ty_status choose_extents(const ty_function *f, int64_t batch, axis_list *extents) {
    for (size_t i = 0; i < ty_function_count(f, TY_ROLE_INPUT); i++) {
        const ty_tensor_info *info = ty_function_info(f, TY_ROLE_INPUT, i);
        if (info->shape.rank < 0)
            return ty_set_error(TY_ERROR_ARGUMENT, "the file gives no shape for an input, so none can be made up");
        for (int axis = 0; axis < info->shape.rank; axis++) {
            if (!info->dynamic[axis] || axis_list_find(extents, info->dynamic[axis])) continue;
            int64_t bound = info->shape.at[axis];
            axis_list_add(extents, info->dynamic[axis],
                          bound == TY_UNBOUNDED ? usual_extent(info, axis, batch) : bound);
        }
    }
    return TY_OK;
}

/* Floats lie in [0, 1), and integers are 1: that is a valid token, mask and length to most models. */
static ty_tensor *made_up(const ty_tensor_info *info, const axis_list *extents) {
    ty_dims shape = info->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (info->dynamic[axis]) shape.at[axis] = *axis_list_find(extents, info->dynamic[axis]);
    bool is_float = info->dtype == TY_F16 || info->dtype == TY_BF16 || info->dtype == TY_F32 || info->dtype == TY_F64;
    return is_float ? ty_rand(shape, info->dtype) : ty_ones(shape, info->dtype);
}

int example_make(const options *o, ty_function *f, int64_t batch, example *e) {
    *e = (example){.count = ty_function_count(f, TY_ROLE_INPUT), .is_made_up = o->operand_count == 1};
    if (!e->is_made_up && o->operand_count - 1 != e->count) return refuse_inputs(o, f);
    e->in = (ty_tensor **)calloc(e->count + 1, sizeof(ty_tensor *));
    if (!e->in) return failure("out of memory");
    if (!e->is_made_up) return exit_status(read_inputs(o, f, e->in));
    axis_list extents = {0};
    ty_status status = choose_extents(f, batch, &extents);
    for (size_t i = 0; status == TY_OK && i < e->count; i++)
        e->in[i] = made_up(ty_function_info(f, TY_ROLE_INPUT, i), &extents);
    axis_list_free(&extents);
    if (status == TY_OK) return exit_status(ty_eval(e->in, e->count));
    return failure("%s; give an INPUT.npy for each", last_cause());
}

void example_print(FILE *stream, const example *e, const ty_function *f) {
    for (size_t i = 0; i < e->count; i++) {
        const ty_tensor_info *declared = ty_function_info(f, TY_ROLE_INPUT, i);
        ty_dims shape = ty_shape(e->in[i]);
        fputs("  ", stream);
        print_name(stream, declared->name);
        fprintf(stream, ": %s (", ty_dtype_name(ty_dtype_of(e->in[i])));
        for (int axis = 0; axis < shape.rank; axis++) {
            const char *name = shape.rank == declared->shape.rank ? declared->dynamic[axis] : NULL;
            fputs(axis ? ", " : "", stream);
            print_name(stream, name ? name : "");
            fprintf(stream, "%s%" PRId64, name ? " = " : "", shape.at[axis]);
        }
        fputs(")\n", stream);
    }
}

int example_failure(const example *e, const ty_function *f) {
    failure("%s", last_cause());
    if (!e->is_made_up || e->count == 0) return EXIT_FAILURE;
    fputs("These inputs were made up. --fix AXIS=N chooses an extent, and INPUT.npy files the values too.\n", stderr);
    example_print(stderr, e, f);
    return EXIT_FAILURE;
}
