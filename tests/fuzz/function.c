/* A function that loads is also planned and described, and if it is small it is run, with its dynamic axes at their
 * bounds and at their least. */
#include "fuzz.h"

#include "frontend/formats/saved/dry_run.h"

enum { MOST_ELEMENTS = 20000, MOST_TENSORS = 16, MOST_POLLS = 20000 };

/* A loop may never end. */
static bool has_run_long(void *polls) { return ++*(int *)polls > MOST_POLLS; }

static bool has_small_bodies(const graph *g) {
    for (size_t i = 0; i < g->own_bodies.count; i++) {
        const graph *body = g->own_bodies.at[i];
        for (size_t id = 0; id < body->vertices.count; id++)
            if (sym_high(body->vertices.at[id].count) > MOST_ELEMENTS) return false;
        if (!has_small_bodies(body)) return false;
    }
    return true;
}

static bool is_small(ty_function *f) {
    dry_run d = {0};
    bool small = dry_run_trace(&d, saved_graph_of_loaded(f)) == TY_OK && has_small_bodies(&d.snapshot.graph);
    for (size_t i = 0; small && i < d.snapshot.visits.count; i++)
        small = sym_high(d.snapshot.visits.at[i].node->count) <= MOST_ELEMENTS;
    dry_run_free(&d);
    return small && ty_function_count(f, TY_ROLE_INPUT) <= MOST_TENSORS &&
           ty_function_count(f, TY_ROLE_OUTPUT) <= MOST_TENSORS;
}

static void call_at(ty_function *f, int64_t largest) {
    size_t inputs = ty_function_count(f, TY_ROLE_INPUT), outputs = ty_function_count(f, TY_ROLE_OUTPUT);
    ty_tensor *in[MOST_TENSORS], *out[MOST_TENSORS];
    for (size_t i = 0; i < inputs; i++) {
        const ty_tensor_info *info = ty_function_info(f, TY_ROLE_INPUT, i);
        ty_dims shape = info->shape;
        for (int j = 0; j < shape.rank; j++)
            if (info->dynamic[j] && shape.at[j] > largest) shape.at[j] = largest;
        in[i] = ty_ones(shape, info->dtype);
    }
    int polls = 0;
    ty_set_cancel_callback(has_run_long, &polls);
    ty_status status = ty_call(f, in, inputs, out, outputs);
    ty_set_cancel_callback(NULL, NULL);
    fuzz_require(status != TY_ERROR_INTERNAL);
    for (size_t i = 0; status == TY_OK && i < outputs; i++) fuzz_read(out[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ty_function *f = ty_function_load(fuzz_file(data, size), NULL);
    fuzz_require(f || ty_last_status() == TY_ERROR_FORMAT);
    if (!f) return 0;
    ty_scope scope = ty_scope_open();
    fuzz_require(ty_function_inspect(f, size % 2 ? TY_INSPECT_TEXT : TY_INSPECT_DOT, NULL, 0, NULL) !=
                 TY_ERROR_INTERNAL);
    if (is_small(f)) {
        call_at(f, INT64_MAX);
        call_at(f, (int64_t)(size / 8 % 3));
    }
    ty_scope_close(scope);
    ty_function_free(f);
    return 0;
}
