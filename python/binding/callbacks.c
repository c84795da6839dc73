/* Python functions as the bodies of compiled functions and as gradient rules. The library calls them on the thread that
 * called it, inside a scope. An exception stays set while the library unwinds, and give_failure lets it through. */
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

PyMethodDef callback_functions[] = {WRAPPER_ENTRY(compile), WRAPPER_ENTRY(custom_gradient), {0}};
