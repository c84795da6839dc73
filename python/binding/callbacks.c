/* Python functions as the bodies of compiled functions, branches, loops and transforms, and as gradient rules. The
 * library calls them on the thread that called it, inside a scope. An exception stays set while the library unwinds,
 * and give_failure lets it through. */
#include "frame.h"
#include "loan.h"

/* Fills `out` with what a Python function returned, in tensors that the library's scope keeps alive. */
static ty_status hand_back(frame *f, PyObject *returned, ty_tensor **out, size_t capacity) {
    ty_tensor *const *tensors = take_tensors(f, frame_keep(f, returned));
    size_t count = take_length(f);
    if (!f->failed && count > capacity)
        frame_keep(f, PyErr_Format(PyExc_ValueError, "%s: %zu tensors were returned, but there may be only %zu",
                                   f->name, count, capacity));
    for (size_t i = 0; !f->failed && i < count; i++)
        if (tensors[i]) out[i] = ty_scope_yield(ty_scope_open(), tensors[i]);
    frame_close(f, NULL);
    return f->failed ? TY_ERROR_STATE : TY_OK;
}

typedef struct arity {
    size_t inputs, max_outputs;
} arity;

static ty_status run_body(ty_tensor *const *in, ty_tensor **out, void *user) {
    const arity *counts = user;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyErr_Clear(); /* of a trace with automatic dynamic axes, which the library is now making again without them */
    frame *f = &(frame){.name = "compile"};
    PyObject *returned = PyObject_CallFunction(hooks.trace, "(N)", give_tensors(f, in, counts->inputs));
    ty_status status = hand_back(f, returned, out, counts->max_outputs);
    /* The likes of KeyboardInterrupt are no reason to try again. */
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) status = TY_ERROR_CANCELLED;
    PyGILState_Release(gil);
    return status;
}

static void free_function(PyObject *capsule) {
    ty_function_free(PyCapsule_GetPointer(capsule, "ty_function"));
    PyMem_Free(PyCapsule_GetContext(capsule));
    loan_collect();
}

/* The function holds no Python object, which the garbage collector could not see: hooks.trace finds the body. */
WRAPPER(compile) {
    frame *f = &(frame){.name = "compile"};
    if (!frame_open(f, count, 2)) return NULL;
    arity given = {take_size(f, arguments[0]), take_size(f, arguments[1])};
    arity *counts = f->failed ? NULL : PyMem_Malloc(sizeof *counts);
    if (!counts) return frame_close(f, f->failed ? NULL : PyErr_NoMemory());
    *counts = given;
    ty_compile_options options = ty_compile_defaults();
    options.variable_outputs = true;
    ty_function *function = ty_compile(run_body, counts, counts->inputs, counts->max_outputs, &options);
    PyObject *capsule = give_object(f, function, "ty_function", free_function);
    if (capsule) {
        PyCapsule_SetContext(capsule, counts);
    } else {
        ty_function_free(function);
        PyMem_Free(counts);
    }
    return frame_close(f, capsule);
}

/* The loan is of a pair: the rule and the number of inputs. */
static ty_status run_rule(ty_tensor *gradient, ty_tensor *output, UNUSED ty_tensor *const *inputs,
                          ty_tensor **input_gradients, void *user) {
    PyObject *pair = ((const loan *)user)->object;
    PyGILState_STATE gil = PyGILState_Ensure();
    frame *f = &(frame){.name = "backward"};
    PyObject *given = frame_keep(f, give_tensors(f, (ty_tensor *[]){gradient, output}, 2));
    PyObject *returned = given ? PyObject_CallObject(PyTuple_GET_ITEM(pair, 0), given) : NULL;
    ty_status status = hand_back(f, returned, input_gradients, PyLong_AsSize_t(PyTuple_GET_ITEM(pair, 1)));
    PyGILState_Release(gil);
    return status;
}

WRAPPER(custom_gradient) {
    frame *f = &(frame){.name = "custom_gradient", .scoped = true};
    if (!frame_open(f, count, 3)) return NULL;
    ty_tensor *output = take_tensor(f, arguments[0]);
    ty_tensor *const *inputs = take_tensors(f, arguments[1]);
    size_t input_count = take_length(f);
    PyObject *pair = f->failed ? NULL : frame_keep(f, Py_BuildValue("(On)", arguments[2], (Py_ssize_t)input_count));
    loan *rule = loan_begin(f, pair, false);
    if (f->failed) return frame_close(f, NULL);
    frame_release_gil(f);
    ty_tensor *result = ty_custom_gradient(output, inputs, input_count, run_rule, loan_end, rule);
    if (ty_check(result) != TY_OK) loan_end(rule);
    frame_settle(f, &result, 1);
    frame_acquire_gil(f);
    return frame_close(f, give_tensor(f, result));
}

/* The two functions of a branch, or a loop's condition and its step. Each takes a tuple of tensors. */
typedef struct control_bodies {
    PyObject *const *functions;
    arity counts[2];
} control_bodies;

static ty_status run_control_body(const control_bodies *bodies, int which, ty_tensor *const *in, ty_tensor **out) {
    PyGILState_STATE gil = PyGILState_Ensure();
    frame *f = &(frame){.name = "a body"};
    const arity *counts = &bodies->counts[which];
    PyObject *returned = PyObject_CallFunction(bodies->functions[which], "(N)", give_tensors(f, in, counts->inputs));
    ty_status status = hand_back(f, returned, out, counts->max_outputs);
    PyGILState_Release(gil);
    return status;
}

static ty_status run_first(ty_tensor *const *in, ty_tensor **out, void *user) {
    return run_control_body(user, 0, in, out);
}
static ty_status run_second(ty_tensor *const *in, ty_tensor **out, void *user) {
    return run_control_body(user, 1, in, out);
}

static PyObject *end_control(frame *f, ty_status status, ty_tensor **out, size_t count) {
    if (status == TY_OK) frame_settle(f, out, count);
    frame_acquire_gil(f);
    return frame_close(f, status == TY_OK ? give_tensors(f, out, count) : give_failure(f));
}

WRAPPER(cond) {
    frame *f = &(frame){.name = "cond", .scoped = true};
    if (!frame_open(f, count, 4)) return NULL;
    ty_tensor *predicate = take_tensor(f, arguments[0]);
    size_t outputs = take_size(f, arguments[3]);
    ty_tensor **out = frame_allocate(f, outputs, sizeof(ty_tensor *));
    if (f->failed) return frame_close(f, NULL);
    control_bodies bodies = {arguments + 1, {{0, outputs}, {0, outputs}}};
    frame_release_gil(f);
    return end_control(f, ty_cond(predicate, run_first, run_second, &bodies, NULL, 0, out, outputs), out, outputs);
}

WRAPPER(checkpoint) {
    frame *f = &(frame){.name = "checkpoint", .scoped = true};
    if (!frame_open(f, count, 2)) return NULL;
    size_t outputs = take_size(f, arguments[1]);
    ty_tensor **out = frame_allocate(f, outputs, sizeof(ty_tensor *));
    if (f->failed) return frame_close(f, NULL);
    control_bodies bodies = {arguments, {{0, outputs}}};
    frame_release_gil(f);
    return end_control(f, ty_checkpoint(run_first, &bodies, NULL, 0, out, outputs), out, outputs);
}

WRAPPER(while_loop) {
    frame *f = &(frame){.name = "while_loop", .scoped = true};
    if (!frame_open(f, count, 3)) return NULL;
    ty_tensor *const *initial = take_tensors(f, arguments[2]);
    size_t carried = take_length(f);
    ty_tensor **out = frame_allocate(f, carried, sizeof(ty_tensor *));
    if (f->failed) return frame_close(f, NULL);
    control_bodies bodies = {arguments, {{carried, 1}, {carried, carried}}};
    frame_release_gil(f);
    return end_control(f, ty_while_loop(run_first, run_second, &bodies, initial, carried, out), out, carried);
}

WRAPPER(scan) {
    frame *f = &(frame){.name = "scan", .scoped = true};
    if (!frame_open(f, count, 7)) return NULL;
    ty_tensor *const *initial = take_tensors(f, arguments[2]);
    size_t carried = take_length(f);
    ty_tensor *const *xs = take_tensors(f, arguments[3]);
    size_t scanned = take_length(f), stacked = take_size(f, arguments[4]), outputs = carried + stacked;
    ty_scan_options options = ty_scan_defaults();
    options.length = take_sym(f, arguments[5]);
    options.reverse = take_bool(f, arguments[6]);
    options.condition = arguments[0] == Py_None ? NULL : run_first;
    ty_tensor **out = frame_allocate(f, outputs, sizeof(ty_tensor *));
    if (f->failed) return frame_close(f, NULL);
    control_bodies bodies = {arguments, {{carried, 1}, {carried + scanned, outputs}}};
    frame_release_gil(f);
    return end_control(f, ty_scan(run_second, &bodies, initial, carried, xs, scanned, out, stacked, &options), out,
                       outputs);
}

/* What every transform starts with: a function, its inputs, and last a bound on its outputs. */
typedef struct transformed {
    control_bodies body;
    ty_tensor *const *in;
    size_t inputs, outputs;
    ty_tensor **out;
} transformed;

static transformed take_transformed(frame *f, PyObject *const *arguments, size_t last) {
    transformed t = {.body.functions = arguments, .in = take_tensors(f, arguments[1])};
    t.inputs = take_length(f);
    t.outputs = take_size(f, arguments[last]);
    t.out = frame_allocate(f, t.outputs, sizeof(ty_tensor *));
    t.body.counts[0] = (arity){t.inputs, t.outputs};
    return t;
}

/* Gives the outputs and the derivatives. */
static PyObject *end_transform(frame *f, ty_status status, const transformed *t, ty_tensor **derived, size_t count) {
    if (status == TY_OK) frame_settle(f, t->out, t->outputs);
    if (status == TY_OK) frame_settle(f, derived, count);
    frame_acquire_gil(f);
    if (status != TY_OK) return frame_close(f, give_failure(f));
    return frame_close(f, Py_BuildValue("(NN)", give_tensors(f, t->out, t->outputs), give_tensors(f, derived, count)));
}

WRAPPER(vmap) {
    frame *f = &(frame){.name = "vmap", .scoped = true};
    if (!frame_open(f, count, 5)) return NULL;
    transformed t = take_transformed(f, arguments, 4);
    int *axes = frame_allocate(f, t.inputs, sizeof(int));
    for (size_t i = 0; !f->failed && i < t.inputs; i++)
        axes[i] = take_int(f, frame_keep(f, PySequence_GetItem(arguments[2], (Py_ssize_t)i)));
    ty_vmap_options options = ty_vmap_defaults();
    options.in_axes = axes;
    options.randomness = (ty_randomness)take_int(f, arguments[3]);
    if (f->failed) return frame_close(f, NULL);
    frame_release_gil(f);
    return end_control(f, ty_vmap(run_first, &t.body, t.in, t.inputs, t.out, t.outputs, &options), t.out, t.outputs);
}

WRAPPER(jvp) {
    frame *f = &(frame){.name = "jvp", .scoped = true};
    if (!frame_open(f, count, 4)) return NULL;
    transformed t = take_transformed(f, arguments, 3);
    ty_tensor *const *tangents = take_tensors(f, arguments[2]);
    if (take_length(f) != t.inputs && !f->failed)
        frame_keep(f, PyErr_Format(PyExc_ValueError, "jvp: each input needs one tangent"));
    ty_tensor **found = frame_allocate(f, t.outputs, sizeof(ty_tensor *));
    if (f->failed) return frame_close(f, NULL);
    frame_release_gil(f);
    ty_status status = ty_jvp(run_first, &t.body, t.in, tangents, t.inputs, t.out, found, t.outputs);
    return end_transform(f, status, &t, found, t.outputs);
}

OBJECT_DESTRUCTOR(ty_pullback)

WRAPPER(vjp) {
    frame *f = &(frame){.name = "vjp", .scoped = true};
    if (!frame_open(f, count, 3)) return NULL;
    transformed t = take_transformed(f, arguments, 2);
    if (f->failed) return frame_close(f, NULL);
    frame_release_gil(f);
    ty_pullback *p = ty_vjp(run_first, &t.body, t.in, t.inputs, t.out, t.outputs);
    if (p) frame_settle(f, t.out, t.outputs);
    frame_acquire_gil(f);
    PyObject *capsule = give_object(f, p, "ty_pullback", free_ty_pullback);
    return frame_close(f, capsule ? Py_BuildValue("(NN)", give_tensors(f, t.out, t.outputs), capsule) : NULL);
}

typedef ty_status (*derivation)(ty_body, void *, ty_tensor *const *, size_t, ty_tensor **, size_t, ty_tensor **);

static PyObject *derive(const char *name, derivation how, PyObject *const *arguments, Py_ssize_t count) {
    frame *f = &(frame){.name = name, .scoped = true};
    if (!frame_open(f, count, 3)) return NULL;
    transformed t = take_transformed(f, arguments, 2);
    ty_tensor **found = frame_allocate(f, t.inputs, sizeof(ty_tensor *));
    if (f->failed) return frame_close(f, NULL);
    frame_release_gil(f);
    return end_transform(f, how(run_first, &t.body, t.in, t.inputs, t.out, t.outputs, found), &t, found, t.inputs);
}

WRAPPER(value_and_grad) { return derive("grad", ty_value_and_grad, arguments, count); }
WRAPPER(jacrev) { return derive("jacrev", ty_jacrev, arguments, count); }
WRAPPER(jacfwd) { return derive("jacfwd", ty_jacfwd, arguments, count); }

PyMethodDef callback_functions[] = {WRAPPER_ENTRY(vmap),
                                    WRAPPER_ENTRY(jvp),
                                    WRAPPER_ENTRY(vjp),
                                    WRAPPER_ENTRY(value_and_grad),
                                    WRAPPER_ENTRY(jacrev),
                                    WRAPPER_ENTRY(jacfwd),
                                    WRAPPER_ENTRY(compile),
                                    WRAPPER_ENTRY(custom_gradient),
                                    WRAPPER_ENTRY(cond),
                                    WRAPPER_ENTRY(while_loop),
                                    WRAPPER_ENTRY(scan),
                                    WRAPPER_ENTRY(checkpoint),
                                    {0}};
