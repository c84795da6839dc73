#include "interrupts.h"

#include "threads.h"

#include <signal.h>
#include <time.h>

enum {
    /* Looking takes the GIL, for which a busy thread makes this one wait 5 ms. */
    MILLISECONDS_BETWEEN_LOOKS = 50,
    /* A repeated call starts from the beginning, so a stream of signals could keep it from ever ending. */
    MAX_REPEATS = 2
};

typedef struct watch {
    bool interrupted; /* a SIGINT has been taken from Python, and its handler has yet to run */
    int repeats;
} watch;

static _Thread_local watch *innermost;

static bool is_time_to_look(void) {
    static _Thread_local int64_t last;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    int64_t now = (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
    if (now - last < MILLISECONDS_BETWEEN_LOOKS) return false;
    last = now;
    return true;
}

static bool should_stop(UNUSED void *user) {
    watch *w = innermost;
    if (w && !w->interrupted && w->repeats < MAX_REPEATS && is_time_to_look() && threads_is_main()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        w->interrupted = PyOS_InterruptOccurred();
        PyGILState_Release(gil);
    }
    return w && w->interrupted;
}

/* Noting the signal again would also write to the wakeup descriptor again, and asyncio would see two. */
static bool run_handler(watch *w) {
    w->interrupted = false;
    w->repeats++;
    PyObject *module = PyImport_ImportModule("signal"), *caller = (PyObject *)PyEval_GetFrame();
    PyObject *handler = module ? PyObject_CallMethod(module, "getsignal", "i", SIGINT) : NULL;
    if (handler && PyCallable_Check(handler)) {
        PyObject *ignored = PyObject_CallFunction(handler, "iO", SIGINT, caller ? caller : Py_None);
        Py_XDECREF(ignored);
    }
    Py_XDECREF(handler);
    Py_XDECREF(module);
    return !PyErr_Occurred();
}

bool interrupts_resume(void) {
    if (!innermost || !innermost->interrupted) return false;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool goes_on = run_handler(innermost);
    PyGILState_Release(gil);
    return goes_on;
}

/* Runs the handler after a wrapper has returned, and tells whether the wrapper is to run again. The handler's exception
 * takes the place of the wrapper's. */
static bool must_repeat(watch *w, bool failed) {
    bool cancelled = failed && ty_last_status() == TY_ERROR_CANCELLED;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    bool goes_on = run_handler(w);
    if (goes_on && !cancelled) {
        PyErr_Restore(type, value, traceback);
        return false;
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return goes_on;
}

PyObject *interrupts_call(wrapper body, PyObject *const *arguments, Py_ssize_t count) {
    watch own = {0}, *outer = innermost;
    if (!outer) ty_set_cancel_callback(should_stop, NULL);
    innermost = &own;
    PyObject *result;
    do result = body(arguments, count);
    while (own.interrupted && must_repeat(&own, !result));
    innermost = outer;
    if (result && PyErr_Occurred()) Py_CLEAR(result);
    return result;
}
