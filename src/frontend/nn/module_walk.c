/* Calls on a whole tree of modules. Each is a visitor of the one walk. */
#include "frontend/nn/module.h"

#include "base/table.h"
#include "base/text.h"
#include "frontend/nn/argument.h"
#include "frontend/tensor/handle.h"

#include <string.h>
#include <tarry/autograd.h>
#include <tarry/elementwise.h>
#include <tarry/tensor.h>

typedef struct tree_walk {
    unsigned kinds;
    ty_module_visitor visitor;
    void *user;
    text path;
    table met; /* how often each tensor and module was, by identity */
} tree_walk;

static ty_status walk_module(tree_walk *w, ty_module *m, int depth);

/* The path already ends in the slot's name. */
static ty_status walk_slot(tree_walk *w, ty_module *m, module_slot slot, int depth) {
    if (w->kinds & slot.kind) {
        const void *address = slot.child ? slot.child : module_identity(slot.tensor);
        int64_t *meetings = table_insert(&w->met, &address, sizeof address, 0);
        if (!meetings) return error_status();
        ty_module_entry entry = {slot.kind, w->path.bytes, slot.tensor, slot.child ? slot.child : m,
                                 depth,     *meetings > 0};
        ++*meetings;
        TRY(w->visitor(&entry, w->user));
    }
    if (!slot.child) return TY_OK;
    text_append(&w->path, ".", 1);
    return walk_module(w, slot.child, depth + 1);
}

static ty_status walk_module(tree_walk *w, ty_module *m, int depth) {
    static const ty_entry_kind order[] = {TY_ENTRY_PARAMETER, TY_ENTRY_BUFFER, TY_ENTRY_MODULE};
    size_t prefix = w->path.length;
    mode_watch(m->training);
    for (size_t k = 0; k < COUNT_OF(order); k++) {
        for (size_t i = 0; i < m->slots.count; i++) {
            module_slot slot = m->slots.at[i];
            if (slot.kind != order[k]) continue;
            w->path.length = prefix;
            text_append(&w->path, slot.name, strlen(slot.name));
            TRY(w->path.failed ? TY_ERROR_MEMORY : walk_slot(w, m, slot, depth));
        }
    }
    return TY_OK;
}

static ty_status visit(ty_module *m, unsigned kinds, ty_module_visitor visitor, void *user) {
    if (!call_has_module(m, "module")) return error_status();
    tree_walk w = {.kinds = kinds, .visitor = visitor, .user = user};
    ty_status status = walk_module(&w, m, 0);
    text_free(&w.path);
    table_free(&w.met);
    return status;
}

typedef struct guest {
    ty_module_visitor visitor;
    void *user;
    ty_status status;
} guest;

static ty_status visit_in_scope(const ty_module_entry *entry, void *user) {
    guest *g = user;
    ty_scope scope = ty_scope_open();
    g->status = g->visitor(entry, g->user);
    ty_scope_close(scope);
    return g->status;
}

ty_status ty_module_visit(ty_module *m, unsigned kinds, ty_module_visitor visitor, void *user) {
    call c = call_begin("module_visit");
    if (!visitor) return call_end(&c, error_set(TY_ERROR_ARGUMENT, "the visitor is NULL"));
    guest g = {visitor, user, TY_OK};
    ty_status status = visit(m, kinds, visit_in_scope, &g);
    /* The visitor's own failure keeps whatever message it left. */
    call_end(&c, g.status == TY_OK ? status : TY_OK);
    return status;
}

static ty_status collect_tensor(const ty_module_entry *entry, void *user) {
    return entry->repeated || LIST_PUSH((tensor_list *)user, entry->tensor) ? TY_OK : error_status();
}

ty_status module_collect(ty_module *m, unsigned kinds, tensor_list *tensors) {
    return visit(m, kinds, collect_tensor, tensors);
}

ty_status module_hand_out_all(call *c, const tensor_list *tensors, ty_tensor **out, size_t capacity, size_t *count) {
    if (!argument_present(count, "count") || (capacity > 0 && !argument_present(out, "array for the tensors")))
        return call_end(c, error_status());
    for (size_t i = 0; i < capacity && i < tensors->count; i++) {
        out[i] = module_hand_out(tensors->at[i]);
        call_accept(c, out[i]);
    }
    *count = tensors->count;
    return call_end(c, TY_OK);
}

ty_status ty_module_parameters(ty_module *m, ty_tensor **out, size_t capacity, size_t *count) {
    call c = call_begin("module_parameters");
    tensor_list parameters = {0};
    ty_status status = module_collect(m, TY_ENTRY_PARAMETER, &parameters);
    status = status == TY_OK ? module_hand_out_all(&c, &parameters, out, capacity, count) : call_end(&c, status);
    LIST_FREE(&parameters);
    return status;
}

ty_status ty_module_zero_grad(ty_module *m) {
    call c = call_begin("module_zero_grad");
    tensor_list parameters = {0};
    ty_status status = module_collect(m, TY_ENTRY_PARAMETER, &parameters);
    if (status == TY_OK) status = ty_zero_grad(parameters.at, parameters.count);
    LIST_FREE(&parameters);
    return call_end(&c, status);
}

/* Not a walk, which could run out of memory half way. */
static void set_training(ty_module *m, bool training) {
    mode_watch(m->training);
    mode_set(m->training, training);
    for (size_t i = 0; i < m->slots.count; i++)
        if (m->slots.at[i].child) set_training(m->slots.at[i].child, training);
}

ty_status ty_module_train(ty_module *m, bool training) {
    call c = call_begin("module_train");
    if (!call_has_module(m, "module")) return call_end(&c, error_status());
    set_training(m, training);
    return call_end(&c, TY_OK);
}

/* Where the tensors of a tree are to go. A dtype of TY_BOOL, or TY_BACKEND_ANY, leaves that as it is. */
typedef struct tree_target {
    ty_dtype dtype;
    ty_backend backend;
} tree_target;

static ty_tensor *converted(ty_tensor *t, tree_target to) {
    bool casts = to.dtype != TY_BOOL && dtype_is_float(ty_dtype_of(t)) && ty_dtype_of(t) != to.dtype;
    bool moves = to.backend != TY_BACKEND_ANY && ty_backend_of(t) != TY_BACKEND_ANY && ty_backend_of(t) != to.backend;
    if (!casts && !moves) return t;
    ty_tensor *values = casts ? ty_cast(ty_detach(t), to.dtype) : ty_to_backend(ty_detach(t), to.backend);
    return ty_requires_grad(t) ? ty_parameter(values) : values;
}

/* `numbers` leads from a tensor's identity to its place among the replacements. */
static void replace_tensors(ty_module *m, const table *numbers, ty_tensor *const *replacements) {
    for (size_t i = 0; i < m->slots.count; i++) {
        module_slot *slot = &m->slots.at[i];
        const void *address = module_identity(slot->tensor);
        const int64_t *number = table_find(numbers, &address, sizeof address);
        if (number && replacements[*number] != slot->tensor) {
            mode_touch(m->training);
            ty_tensor *old = slot->tensor;
            slot->tensor = handle_hold(replacements[*number]);
            handle_let_go(old);
        }
        if (slot->child) replace_tensors(slot->child, numbers, replacements);
    }
}

/* Makes every replacement before it installs the first. */
static ty_status convert_tree(call *c, ty_module *m, tree_target to) {
    tensor_list tensors = {0};
    table numbers = {0};
    ty_scope scope = ty_scope_open();
    ty_status status = module_collect(m, TY_ENTRY_PARAMETER | TY_ENTRY_BUFFER, &tensors);
    for (size_t i = 0; status == TY_OK && i < tensors.count; i++) {
        const void *address = module_identity(tensors.at[i]);
        tensors.at[i] = converted(tensors.at[i], to);
        if (ty_check(tensors.at[i]) != TY_OK || !table_insert(&numbers, &address, sizeof address, (int64_t)i))
            status = error_status();
    }
    if (status == TY_OK) replace_tensors(m, &numbers, tensors.at);
    ty_scope_close(scope);
    table_free(&numbers);
    LIST_FREE(&tensors);
    return call_end(c, status);
}

ty_status ty_module_cast(ty_module *m, ty_dtype dtype) {
    call c = call_begin("module_cast");
    if (!dtype_check(dtype)) return call_end(&c, error_status());
    if (!dtype_is_float(dtype))
        return call_end(&c, error_set(TY_ERROR_DTYPE, "the dtype is %s, but must be a float", dtype_name(dtype)));
    return convert_tree(&c, m, (tree_target){dtype, TY_BACKEND_ANY});
}

ty_status ty_module_to_backend(ty_module *m, ty_backend backend) {
    call c = call_begin("module_to_backend");
    if (backend == TY_BACKEND_ANY)
        return call_end(&c, error_set(TY_ERROR_BACKEND, "the backend is \"any\", but must be one that stores tensors"));
    return convert_tree(&c, m, (tree_target){TY_BOOL, backend});
}
