#include "frontend/jit/declaration.h"

#include <inttypes.h>
#include <string.h>
#include <tarry/autograd.h>
#include <tarry/tensor.h>

static const char *keep_string(declaration *d, const char *string) {
    return string ? arena_copy(&d->arena, string, strlen(string) + 1, 1) : NULL;
}

bool declaration_add(declaration *d, ty_role role, size_t index, size_t count, const ty_tensor_info *info) {
    if (!info || !info->name) return error_false(TY_ERROR_ARGUMENT, "the description or its name is NULL");
    if (role != TY_ROLE_INPUT && role != TY_ROLE_OUTPUT)
        return error_false(TY_ERROR_ARGUMENT, "only inputs and outputs are declared, not role %d", (int)role);
    if (index >= count)
        return error_false(TY_ERROR_INDEX, "index %zu is out of range: the function has %zu", index, count);
    if (declaration_of(d, role, index)) return error_false(TY_ERROR_STATE, "tensor %zu is declared already", index);
    if (!dtype_check(info->dtype)) return false;
    if (info->shape.rank < -1 || info->shape.rank > TY_MAX_RANK)
        return error_false(TY_ERROR_SHAPE, "the rank is %d, but must be from -1 to %d", info->shape.rank, TY_MAX_RANK);

    if (!d->tensors[role]) d->tensors[role] = ARENA_NEW(&d->arena, const ty_tensor_info *, count);
    ty_tensor_info *kept = ARENA_NEW(&d->arena, ty_tensor_info, 1);
    if (d->arena.failed) return false;
    *kept = (ty_tensor_info){.name = keep_string(d, info->name), .dtype = info->dtype, .shape = info->shape};
    for (int axis = 0; axis < info->shape.rank; axis++) kept->dynamic[axis] = keep_string(d, info->dynamic[axis]);
    if (!d->arena.failed) d->tensors[role][index] = kept;
    return !d->arena.failed;
}

static ty_status note_weight(const ty_module_entry *entry, void *user) {
    declaration *d = user;
    if (entry->repeated) return TY_OK;
    ty_tensor_info info = {
        .name = keep_string(d, entry->name), .dtype = ty_dtype_of(entry->tensor), .shape = ty_shape(entry->tensor)};
    return info.name && LIST_PUSH_IN(&d->arena, &d->weights, info) ? TY_OK : error_status();
}

bool declaration_set_module(declaration *d, ty_module *m) {
    if (d->module) return error_false(TY_ERROR_STATE, "the function has a module already");
    if (ty_module_visit(m, TY_ENTRY_PARAMETER | TY_ENTRY_BUFFER, note_weight, d) == TY_OK)
        d->module = ty_module_retain(m);
    else
        d->weights.count = 0;
    return d->module != NULL;
}

static bool fits(const ty_tensor_info *info, const ty_tensor *t) {
    ty_dims shape = tensor_layout(t).shape;
    if (ty_dtype_of(t) != info->dtype || (info->shape.rank >= 0 && shape.rank != info->shape.rank)) return false;
    for (int axis = 0; axis < info->shape.rank; axis++)
        if (!info->dynamic[axis] && !assume_equal(shape.at[axis], info->shape.at[axis])) return false;
    return true;
}

static bool refuse_input(const ty_tensor_info *info, const ty_tensor *t) {
    text expected = {0};
    text_printf(&expected, "%s%s", dtype_name(info->dtype), info->shape.rank >= 0 ? " (" : "");
    for (int axis = 0; axis < info->shape.rank; axis++) {
        if (axis > 0) text_printf(&expected, ", ");
        if (info->dynamic[axis])
            text_printf(&expected, "%s", text_plain(info->dynamic[axis]).text);
        else
            text_printf(&expected, "%" PRId64, info->shape.at[axis]);
    }
    if (info->shape.rank >= 0) text_printf(&expected, ")");
    ty_dims shape = tensor_layout(t).shape;
    if (!expected.failed)
        error_set(ty_dtype_of(t) == info->dtype ? TY_ERROR_SHAPE : TY_ERROR_DTYPE,
                  "the input \"%s\" must be %s, but is %s %s", text_plain(info->name).text, expected.bytes,
                  dtype_name(ty_dtype_of(t)), shape_name(&shape).text);
    text_free(&expected);
    return false;
}

bool declaration_admits(const declaration *d, ty_tensor *const *in, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const ty_tensor_info *info = declaration_of(d, TY_ROLE_INPUT, i);
        if (info && !fits(info, in[i])) return refuse_input(info, in[i]);
    }
    return true;
}

static ty_status note_trainable(const ty_module_entry *entry, void *found) {
    *(bool *)found |= ty_requires_grad(entry->tensor);
    return TY_OK;
}

bool declaration_needs_gradients(const declaration *d, ty_tensor *const *in, size_t count) {
    if (!d->module || !ty_is_grad_enabled()) return false;
    bool found = false;
    for (size_t i = 0; i < count; i++) found |= ty_requires_grad(in[i]);
    /* Without the memory to look, the answer that loses nothing is yes. */
    return found || ty_module_visit(d->module, TY_ENTRY_PARAMETER, note_trainable, &found) != TY_OK || found;
}

void declaration_free(declaration *d) {
    ty_module_free(d->module);
    arena_free(&d->arena);
}
