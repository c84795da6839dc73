/* A Python function as the table of collectives of a group. It is given the memory of one collective, and returns a
 * request with the methods of MPI's, Wait and Test. The library calls it on the thread that called the library. */
#include "frame.h"
#include "loan.h"

enum { MESSAGE_BYTES = 256 };

static _Thread_local char message[MESSAGE_BYTES];

/* Turns the pending exception into a message, as the library may have more requests to wait for. */
static const char *message_of_exception(void) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *description = PyObject_Repr(value);
    const char *text = description ? PyUnicode_AsUTF8(description) : NULL;
    PyOS_snprintf(message, sizeof message, "%s", text ? text : "the communicator raised an exception");
    Py_XDECREF(description);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    PyErr_Clear();
    return message;
}

/* A request whose Test has failed may be freed, and then its Wait succeeds. So the first failure is kept. */
typedef struct pending {
    PyObject *request;
    char failure[MESSAGE_BYTES];
} pending;

static const char *start(void *user, const ty_collective *job, void **request) {
    pending *p = *request = calloc(1, sizeof *p);
    if (!p) return "out of memory";
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *memory =
        PyMemoryView_FromMemory(job->data, (Py_ssize_t)(job->count * ty_dtype_size(job->dtype)), PyBUF_WRITE);
    p->request = PyObject_CallFunction(((const loan *)user)->object, "iNNii", (int)job->kind, memory,
                                       give_dtype(NULL, job->dtype), (int)job->op, job->root);
    const char *failure = p->request ? NULL : message_of_exception();
    PyGILState_Release(gil);
    if (failure) free(p);
    return failure;
}

static void call_method(pending *p, const char *name, bool is_last) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyObject_CallMethod(p->request, name, NULL);
    const char *failure = result ? NULL : message_of_exception();
    if (failure && !p->failure[0]) memcpy(p->failure, failure, MESSAGE_BYTES);
    Py_XDECREF(result);
    if (is_last) Py_DECREF(p->request);
    PyGILState_Release(gil);
}

static const char *wait_for(UNUSED void *user, void *request) {
    pending *p = request;
    call_method(p, "Wait", true);
    memcpy(message, p->failure, MESSAGE_BYTES);
    free(p);
    return message[0] ? message : NULL;
}

static void progress(UNUSED void *user, void *request) { call_method(request, "Test", false); }

OBJECT_DESTRUCTOR(ty_group)

WRAPPER(group_new) {
    frame *f = &(frame){.name = "group_new"};
    if (!frame_open(f, count, 3)) return NULL;
    ty_collectives table = {1, take_int(f, arguments[0]), 0, NULL, start, wait_for, progress, loan_end};
    table.size = take_int(f, arguments[1]);
    table.user = loan_begin(f, arguments[2], false);
    if (f->failed) return frame_close(f, NULL);
    ty_group *group = ty_group_new(&table);
    if (!group) loan_end(table.user);
    return frame_close(f, give_object(f, group, "ty_group", free_ty_group));
}

PyMethodDef transport_functions[] = {WRAPPER_ENTRY(group_new), {0}};
