/* What a tensor is, short of its values. */
#include "frontend/tensor/handle.h"
#include "frontend/tensor/size.h"
#include "frontend/tensor/tensor.h"
#include "frontend/tensor/trace.h"

#include <tarry/sizes.h>
#include <tarry/tensor.h>
#include <tarry/views.h>

static const ty_dims no_shape = {.rank = -2};

static bool is_tensor(const ty_tensor *t) { return t && t->status == TY_OK; }

/* How a size goes to the caller: size_publish, or size_specialise for a plain number. */
typedef int64_t (*delivery)(sym size);

static ty_dims delivered_dims(const char *name, const ty_tensor *t, bool strides, delivery deliver) {
    call c = call_begin(name);
    layout view = call_accept(&c, t) ? tensor_layout(t) : (layout){0};
    ty_dims dims = strides ? ty_dims_from(view.strides, (size_t)view.shape.rank) : view.shape;
    ty_status status = TY_OK;
    for (int i = 0; i < dims.rank; i++) {
        if (!sym_is_constant(dims.at[i])) dims.at[i] = deliver(dims.at[i]);
        if (dims.at[i] == SYM_INVALID) status = error_status();
    }
    return call_end(&c, status) == TY_OK ? dims : no_shape;
}

ty_dims ty_shape(const ty_tensor *t) { return delivered_dims("shape", t, false, size_specialise); }
ty_dims ty_strides(const ty_tensor *t) { return delivered_dims("strides", t, true, size_specialise); }
ty_dims ty_sym_shape(const ty_tensor *t) { return delivered_dims("shape", t, false, size_publish); }
ty_dims ty_sym_strides(const ty_tensor *t) { return delivered_dims("strides", t, true, size_publish); }

int ty_rank(const ty_tensor *t) {
    if (!is_tensor(t)) return no_shape.rank;
    return t->whole ? t->cell->node->rank : t->view.shape.rank;
}

static sym extent_of(call *c, const ty_tensor *t, int axis) {
    if (!call_accept(c, t)) return SYM_INVALID;
    ty_dims shape = tensor_layout(t).shape;
    if (shape.rank == 0) error_set(TY_ERROR_INDEX, "a tensor of rank 0 has no axis %d", axis);
    return shape.rank > 0 && axis_resolve(axis, shape.rank, &axis) ? shape.at[axis] : SYM_INVALID;
}

static sym count_of(call *c, const ty_tensor *t) {
    if (!call_accept(c, t)) return SYM_INVALID;
    ty_dims shape = tensor_layout(t).shape;
    return shape_count(&shape);
}

static sym offset_of(call *c, const ty_tensor *t) { return call_accept(c, t) ? tensor_layout(t).offset : SYM_INVALID; }

static int64_t end_with_number(call *c, sym size) {
    size = size_specialise(size);
    return call_end(c, size == SYM_INVALID ? error_status() : TY_OK) == TY_OK ? size : -1;
}

int64_t ty_extent(const ty_tensor *t, int axis) {
    call c = call_begin("extent");
    return end_with_number(&c, extent_of(&c, t, axis));
}

int64_t ty_numel(const ty_tensor *t) {
    call c = call_begin("numel");
    return end_with_number(&c, count_of(&c, t));
}

int64_t ty_storage_offset(const ty_tensor *t) {
    call c = call_begin("storage_offset");
    return end_with_number(&c, offset_of(&c, t));
}

int64_t ty_sym_size(const ty_tensor *t, int axis) {
    call c = call_begin("size");
    return size_end_call(&c, extent_of(&c, t, axis));
}

int64_t ty_sym_numel(const ty_tensor *t) {
    call c = call_begin("numel");
    return size_end_call(&c, count_of(&c, t));
}

int64_t ty_sym_storage_offset(const ty_tensor *t) {
    call c = call_begin("storage_offset");
    return size_end_call(&c, offset_of(&c, t));
}

bool ty_is_dynamic(const ty_tensor *t, int axis) {
    int rank = ty_rank(t);
    if (!trace_id() || axis < -rank || axis >= rank) return false;
    call c = call_begin("is_dynamic");
    sym extent = extent_of(&c, t, axis);
    return call_end(&c, TY_OK) == TY_OK && !sym_is_constant(extent);
}

ty_tensor *ty_size(ty_tensor *x, int axis) {
    call c = call_begin("size");
    return call_result(&c, node_weaken(node_size(extent_of(&c, x, axis))));
}

ty_dtype ty_dtype_of(const ty_tensor *t) { return is_tensor(t) ? t->cell->node->dtype : TY_F32; }
ty_backend ty_backend_of(const ty_tensor *t) { return is_tensor(t) ? t->cell->node->backend : TY_BACKEND_ANY; }

bool ty_is_contiguous(const ty_tensor *t) {
    call c = call_begin("is_contiguous");
    layout view = call_accept(&c, t) ? tensor_layout(t) : (layout){0};
    return call_end(&c, TY_OK) == TY_OK && layout_is_contiguous(&view);
}

ty_tensor *ty_storage(ty_tensor *t) {
    call c = call_begin("storage");
    if (!call_accept(&c, t)) return call_fail(&c);
    if (t->cell->growable) return call_handle(&c, error_null(TY_ERROR_ARGUMENT, "a growable tensor's storage moves"));
    ty_tensor *whole = handle_of_cell(t->cell);
    if (!whole || handle_detach(whole)) return call_handle(&c, whole);
    ty_release(whole);
    return call_fail(&c);
}

uint64_t ty_storage_id(const ty_tensor *t) { return is_tensor(t) ? (uintptr_t)trace_resolve(t->cell) : 0; }
