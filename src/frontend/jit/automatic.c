#include "frontend/jit/automatic.h"

/* A body that needs more traces than this depends on its extents too closely to gain by dynamic ones. */
enum { MAX_ATTEMPTS = 24 };

typedef struct input_history {
    ty_dims first;
    axis_set changed;
    /* By axis, a hash of all its extents. Axes that have always been equal become one dynamic axis. */
    uint64_t courses[TY_MAX_RANK];
} input_history;

void automatic_give_up(shape_history *h) { h->attempts = MAX_ATTEMPTS; }

void shape_history_free(shape_history *h) {
    memory_free(h->inputs);
    *h = (shape_history){0};
}

/* The input's shape with 0 for each declared axis. A view that is traced as it is, or a growable, has no axes here. */
static ty_dims undeclared_shape(const function_spec *spec, ty_tensor *const *in, size_t input) {
    if (!in[input]->whole || in[input]->cell->growable) return TY_SCALAR;
    ty_dims shape = node_shape(in[input]->cell->node);
    for (const dynamic_axis *d = spec->dynamic_axes.at; d < spec->dynamic_axes.at + spec->dynamic_axes.count; d++)
        if (d->input == input) shape.at[d->axis < 0 ? d->axis + shape.rank : d->axis] = 0;
    return shape;
}

/* Gives a hash of the call's shapes. An input of another rank starts its history again. */
static uint64_t note_shapes(shape_history *h, const function_spec *spec, ty_tensor *const *in) {
    uint64_t hash = 0;
    for (size_t i = 0; i < spec->input_count; i++) {
        input_history *input = &h->inputs[i];
        ty_dims shape = undeclared_shape(spec, in, i);
        if (h->shape_count == 0 || shape.rank != input->first.rank) *input = (input_history){.first = shape};
        for (int axis = 0; axis < shape.rank; axis++) {
            if (shape.at[axis] != input->first.at[axis]) input->changed |= (axis_set)1 << axis;
            input->courses[axis] = hash_bytes(&shape.at[axis], sizeof *shape.at, input->courses[axis]);
        }
        hash = hash_bytes(shape.at, (size_t)shape.rank * sizeof *shape.at, hash);
    }
    return hash;
}

static bool is_among_first_shapes(shape_history *h, uint64_t hash) {
    for (int i = 0; i < h->shape_count; i++)
        if (h->shapes[i] == hash) return true;
    if (h->shape_count == AUTOMATIC_AFTER_SHAPES) return false;
    h->shapes[h->shape_count++] = hash;
    return true;
}

static bool add_changed_axes(const shape_history *h, function_spec *spec, arena *a) {
    table slots = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < spec->input_count; i++) {
        for (int axis = 0; ok && axis < h->inputs[i].first.rank; axis++) {
            if (!(h->inputs[i].changed >> axis & 1)) continue;
            const int64_t *slot = table_insert(&slots, &h->inputs[i].courses[axis], sizeof(uint64_t), spec->name_count);
            ok = slot &&
                 LIST_PUSH_IN(a, &spec->dynamic_axes, (dynamic_axis){i, axis, (int32_t)*slot, TY_UNBOUNDED, NULL});
            if (ok && *slot == spec->name_count) spec->name_count++;
        }
    }
    table_free(&slots);
    return ok;
}

bool automatic_choose_axes(shape_history *h, ty_tensor *const *in, function_spec *spec, arena *a) {
    if (h->attempts >= MAX_ATTEMPTS || spec->input_count == 0) return true;
    if (!h->inputs) h->inputs = memory_zeroed(spec->input_count, sizeof *h->inputs);
    if (!h->inputs) return false;
    if (is_among_first_shapes(h, note_shapes(h, spec, in))) return true;
    int32_t declared = spec->name_count;
    spec->dynamic_axes.capacity = spec->dynamic_axes.count; /* so the first push copies the list to the arena */
    if (!add_changed_axes(h, spec, a)) return false;
    spec->automatic_count = spec->name_count - declared;
    h->attempts += spec->automatic_count > 0;
    return true;
}
