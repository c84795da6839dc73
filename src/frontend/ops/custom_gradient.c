/* A user's gradient rule, as a composite like the library's own. */
#include "base/memory.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/tensor.h"

#include <tarry/autograd.h>
#include <tarry/tensor.h>

typedef struct custom_rule {
    attachment attachment;
    ty_gradient_rule rule;
    void (*release)(void *user);
    void *user;
} custom_rule;

static void destroy_rule(attachment *a) {
    custom_rule *custom = (custom_rule *)a;
    if (custom->release) custom->release(custom->user);
    memory_free(custom);
}

static ty_tensor *handle_for(node *n) { return scope_adopt(tensor_new_handle(n)); }

static node *checked_gradient(ty_tensor *given, const node *input, size_t position) {
    call c = {.name = "custom_gradient"};
    node *gradient = call_input(&c, given);
    if (!gradient) return NULL;
    ty_dims shape = node_shape(gradient), expected = node_shape(input);
    if (shape_assume_equal(&shape, &expected))
        return node_copy(node_cast(node_conform(gradient, &expected), input->dtype), input->backend);
    return error_null(TY_ERROR_SHAPE, "a custom rule gave shape %s for input %zu, whose shape is %s",
                      shape_name(&shape).text, position, shape_name(&expected).text);
}

/* `tensors` has room for the inputs and then their gradients. */
static bool call_rule(node *self, node *gradient, const bool *wanted, node **gradients, ty_tensor **tensors) {
    const custom_rule *custom = (const custom_rule *)self->attachment;
    size_t count = (size_t)self->source_count - 1;
    ty_tensor *arriving = handle_for(gradient), *output = handle_for(self), **given = tensors + count;
    if (!arriving || !output) return false;
    for (size_t i = 0; i < count; i++) {
        tensors[i] = handle_for(self->sources[1 + i]);
        if (!tensors[i]) return false;
    }
    error_current()->status = TY_OK;
    ty_status status = custom->rule(arriving, output, tensors, given, custom->user);
    if (status != TY_OK) return error_status() == status ? false : error_false(status, "a custom gradient rule failed");
    for (size_t i = 0; i < count; i++) {
        if (!wanted[i] || !given[i]) continue;
        gradients[i] = checked_gradient(given[i], self->sources[1 + i], i);
        if (!gradients[i]) return false;
    }
    return true;
}

static bool apply_rule(node *self, node *gradient, const bool *wanted, node **gradients) {
    ty_tensor **tensors = (ty_tensor **)memory_zeroed(2 * (size_t)self->source_count, sizeof(ty_tensor *));
    ty_scope scope = ty_scope_open();
    bool ok = tensors && call_rule(self, gradient, wanted, gradients, tensors);
    ty_scope_close(scope);
    memory_free((void *)tensors);
    return ok;
}

static node *with_rule(call *c, ty_tensor *output, ty_tensor *const *inputs, size_t count, custom_rule *custom) {
    static const composite kind = {"custom_gradient", apply_rule, READS_INPUTS | READS_RESULT};
    node *value = node_marker(OP_DETACH, call_input(c, output));
    node **sources = value ? (node **)memory_zeroed(count, sizeof(node *)) : NULL;
    for (size_t i = 0; sources && i < count; i++) sources[i] = call_input(c, inputs[i]);
    node *result = sources ? node_composite(&kind, value, sources, count, NULL, 0, &custom->attachment) : NULL;
    memory_free((void *)sources);
    return result;
}

ty_tensor *ty_custom_gradient(ty_tensor *output, ty_tensor *const *inputs, size_t count, ty_gradient_rule rule,
                              void (*release)(void *user), void *user) {
    call c = call_begin("custom_gradient");
    custom_rule *custom = rule && (inputs || !count)
                              ? memory_allocate(sizeof *custom)
                              : error_null(TY_ERROR_ARGUMENT, "the rule or the list of inputs is NULL");
    if (!custom) return call_fail(&c);
    *custom = (custom_rule){{1, destroy_rule}, rule, NULL, user};
    ty_tensor *result = call_result(&c, with_rule(&c, output, inputs, count, custom));
    if (result->status == TY_OK) custom->release = release;
    attachment_release(&custom->attachment);
    return result;
}
