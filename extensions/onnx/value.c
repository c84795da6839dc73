/* Values, and the ways between their two forms: a known value becomes a tensor where an op needs one, and a tensor
 * becomes known where an operator needs its elements on the host.
 *
 * For the second, each small output of an operator that folds remembers its origin. onnx_know follows those back, as
 * far as constants, sizes and the model's inputs, and applies the operators again to known values. So an input is read
 * on the host, and a size fixed, only if some shape turns out to depend on it. Where the way back ends at data, the
 * integers there become sizes that each call reads. */
#include "frame.h"
#include "operators/known.h"

/* This bounds the recursion of onnx_know. */
enum { MAX_FOLD_DEPTH = 128 };

int64_t onnx_small_count(ty_dims shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.at[axis] < 0 || shape.at[axis] > ONNX_MAX_KNOWN) return -1; /* as a dynamic size is */
        count = count > ONNX_MAX_KNOWN && shape.at[axis] ? count : count * shape.at[axis];
    }
    return count <= ONNX_MAX_KNOWN ? count : -1;
}

onnx_value *onnx_value_of(onnx_call *c, ty_tensor *t) {
    onnx_value *v = onnx_failed(c) || !onnx_ok(c, ty_check(t)) ? NULL : onnx_scratch(c, 1, sizeof *v);
    if (v) *v = (onnx_value){.dtype = ty_dtype_of(t), .shape = ty_sym_shape(t), .tensor = t};
    return v && onnx_ok(c, v->shape.rank < 0 ? ty_last_status() : TY_OK) ? v : NULL;
}

onnx_value *onnx_value_new(onnx_call *c, ty_dtype dtype, ty_dims shape, onnx_element **elements) {
    *elements = onnx_scratch(c, (size_t)onnx_small_count(shape), sizeof **elements);
    onnx_value *v = onnx_scratch(c, 1, sizeof *v);
    if (v) *v = (onnx_value){.dtype = dtype, .shape = shape, .elements = *elements};
    return v;
}

/* A weight is taken from the module each time, so that a trace follows whatever the user has put there. */
onnx_value *onnx_value_stored(onnx_call *c, const onnx_tensor *t) {
    onnx_value *v = t->path ? onnx_value_of(c, ty_module_tensor(c->frame->walk->model->module, t->path))
                            : onnx_scratch(c, 1, sizeof *v);
    if (!v) return NULL;
    if (!t->path) *v = (onnx_value){.dtype = t->dtype, .shape = t->shape, .elements = t->elements};
    v->narrow_type = t->narrow_type;
    v->is_fixable = t->elements && v->dtype == t->dtype && onnx_small_count(v->shape) == onnx_small_count(t->shape);
    v->stored = v->is_fixable ? t->elements : NULL;
    return v;
}

static ty_tensor *tensor_of_element(onnx_element e, ty_dtype dtype) {
    if (onnx_is_float(dtype)) return ty_full(TY_SCALAR, onnx_fix_fraction(e, dtype).real, dtype);
    return ty_cast(e.dynamic ? ty_sym_to_tensor(e.integer) : ty_int(e.integer), dtype);
}

ty_tensor *onnx_tensor_of(onnx_call *c, const onnx_value *v) {
    if (!v) {
        onnx_fail(c, TY_ERROR_FORMAT, "an input is left out");
        return ty_clone(NULL);
    }
    if (v->tensor) return v->tensor;
    int64_t count = onnx_small_count(v->shape);
    bool is_dynamic = false, is_uniform = count > 0;
    const onnx_element *first = v->elements;
    for (int64_t i = 0; i < count; i++) {
        is_dynamic |= v->elements[i].dynamic;
        is_uniform &= first[i].integer == first->integer && first[i].dynamic == first->dynamic &&
                      first[i].denominator == first->denominator;
    }
    if (is_uniform) return ty_expand(tensor_of_element(v->elements[0], v->dtype), v->shape);
    if (!is_dynamic) return onnx_tensor_from_elements(v->elements, v->shape, v->dtype);
    ty_tensor *parts[ONNX_MAX_KNOWN];
    for (int64_t i = 0; i < count; i++) parts[i] = tensor_of_element(v->elements[i], v->dtype);
    return ty_reshape(ty_stack(parts, (size_t)count, 0), v->shape);
}

static bool is_small(const onnx_value *v) { return onnx_small_count(v->shape) >= 0; }

void onnx_note_input(onnx_value *v) { v->is_fixable = is_small(v) && ty_can_read_fixed(v->tensor); }

void onnx_note_origin(const onnx_call *c, onnx_value *v) {
    v->origin = c;
    v->is_fixable = v->elements != NULL;
    for (int64_t i = 0, count = v->elements ? onnx_small_count(v->shape) : 0; i < count; i++)
        v->is_fixable &= !v->elements[i].dynamic || onnx_is_decidable(v->elements[i].integer);
    if (v->elements || !c->node->row->folds || !is_small(v)) return;
    bool all_fixable = true, all_knowable = true;
    int depth = 0;
    for (size_t i = 0; i < c->input_count; i++) {
        const onnx_value *in = c->in[i];
        if (!in) continue;
        all_fixable &= in->is_fixable;
        all_knowable &= in->is_fixable || (is_small(in) && !onnx_is_float(in->dtype));
        if (in->depth > depth) depth = in->depth;
    }
    v->folds_again = all_knowable && depth < MAX_FOLD_DEPTH && (all_fixable || !onnx_is_float(v->dtype));
    v->is_fixable = v->folds_again && all_fixable;
    v->depth = v->folds_again ? depth + 1 : 0;
}

static const onnx_value *read_fixed(onnx_call *c, const onnx_value *v) {
    int64_t raw[ONNX_MAX_KNOWN], count = onnx_small_count(v->shape);
    onnx_element *elements;
    const onnx_value *known = onnx_value_new(c, v->dtype, v->shape, &elements);
    ty_dtype as = onnx_is_float(v->dtype) ? TY_F64 : TY_I64;
    if (!known || !onnx_ok(c, ty_read_fixed(v->tensor, raw, (size_t)count * sizeof *raw, as))) return NULL;
    for (int64_t i = 0; i < count; i++) elements[i].integer = raw[i];
    return known;
}

static const onnx_value *read_late(onnx_call *c, const onnx_value *v) {
    if (onnx_is_float(v->dtype)) {
        onnx_fail(c, TY_ERROR_STATE,
                  "floats that decide a shape must be known while the model is traced, but these "
                  "depend on its data");
        return NULL;
    }
    onnx_element *elements;
    const onnx_value *known = onnx_value_new(c, v->dtype, v->shape, &elements);
    int64_t count = onnx_small_count(v->shape);
    ty_tensor *flat = ty_reshape(ty_cast(v->tensor, TY_I64), TY_DIMS(count));
    for (int64_t i = 0; i < count && !onnx_failed(c); i++) {
        elements[i].integer = onnx_checked(c, ty_sym_from_tensor(ty_select(flat, 0, i)));
        elements[i].dynamic = ty_sym_is_dynamic(elements[i].integer);
    }
    return onnx_failed(c) ? NULL : known;
}

static const onnx_value *know(onnx_call *c, onnx_value *v);

/* NULL, with no failure, if the operator declines to fold these inputs. */
static const onnx_value *fold_again(onnx_call *c, const onnx_value *v) {
    onnx_call again = *v->origin;
    again.in = (onnx_value **)onnx_scratch(c, again.input_count + again.output_count, sizeof *again.in);
    if (!again.in) return NULL;
    again.out = again.in + again.input_count;
    again.must_fold = true;
    for (size_t i = 0; i < again.input_count && !onnx_failed(c); i++)
        if (v->origin->in[i]) again.in[i] = (onnx_value *)know(c, v->origin->in[i]);
    if (onnx_failed(c) || !onnx_apply(&again)) return NULL;
    size_t output = 0;
    while (v->origin->out[output] != v) output++;
    return again.out[output]->elements ? again.out[output] : NULL;
}

/* A size that is read from data belongs to the body that reads it, so it is remembered for one onnx_know only. */
static const onnx_value *know(onnx_call *c, onnx_value *v) {
    onnx_walk *w = c->frame->walk;
    if (v->elements) return v;
    if (v->memo && (v->is_fixable || v->memo_stamp == w->stamp)) return v->memo;
    const onnx_value *known = v->folds_again ? fold_again(c, v) : NULL;
    if (!known && v->stored) {
        onnx_value *copy = onnx_scratch(c, 1, sizeof *copy);
        if (copy) *copy = (onnx_value){.dtype = v->dtype, .shape = v->shape, .elements = v->stored};
        known = copy;
    }
    if (!known && !onnx_failed(c)) known = ty_can_read_fixed(v->tensor) ? read_fixed(c, v) : read_late(c, v);
    v->memo = known;
    v->memo_stamp = w->stamp;
    return known;
}

const onnx_value *onnx_know(onnx_call *c, onnx_value *v) {
    if (!v || onnx_failed(c)) return NULL;
    if (!is_small(v)) {
        onnx_fail(c, TY_ERROR_SHAPE, "an input that decides a shape must have a fixed number of elements, at most %d",
                  ONNX_MAX_KNOWN);
        return NULL;
    }
    c->frame->walk->stamp++;
    const onnx_value *known = know(c, v);
    if (!known || !onnx_is_float(known->dtype)) return known;
    onnx_element *elements;
    const onnx_value *plain = onnx_value_new(c, known->dtype, known->shape, &elements);
    for (int64_t i = 0, count = onnx_small_count(known->shape); plain && i < count; i++)
        elements[i] = onnx_fix_fraction(known->elements[i], known->dtype);
    return plain;
}
