/* The life of a frame, and results on their way to Python. */
#include "frame.h"

#include "interrupts.h"
#include "loan.h"
#include "threads.h"

static bool warn_of_fallback(void) {
    static bool warned;
    const char *reason = warned ? NULL : ty_backend_fallback_reason();
    if (!reason) return true;
    warned = true;
    return PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
                            "Tarry is using its interpreter, which is far slower, since %s. "
                            "To choose it and have no warning, set BACKEND=cpu.",
                            reason) == 0;
}

PyObject *frame_call(wrapper body, PyObject *const *arguments, Py_ssize_t count) {
    if (!threads_follow_seed()) return give_failure(&(frame){0});
    PyObject *result = interrupts_call(body, arguments, count);
    if (result && !warn_of_fallback()) Py_CLEAR(result);
    return result;
}

bool frame_open(frame *f, Py_ssize_t given, Py_ssize_t expected) {
    if (given != expected) {
        PyErr_Format(PyExc_TypeError, "%s takes %zd arguments, not %zd", f->name, expected, given);
        return false;
    }
    if (f->scoped) f->scope = ty_scope_open();
    return true;
}

PyObject *frame_close(frame *f, PyObject *result) {
    if (f->scoped) ty_scope_close(f->scope);
    Py_XDECREF(f->temporaries);
    if (result) loan_collect();
    return result;
}

void frame_release_gil(frame *f) { f->thread = PyEval_SaveThread(); }
void frame_acquire_gil(frame *f) { PyEval_RestoreThread(f->thread); }

PyObject *frame_keep(frame *f, PyObject *object) {
    if (object && !f->temporaries) f->temporaries = PyList_New(0);
    f->failed |= !object || !f->temporaries || PyList_Append(f->temporaries, object) < 0;
    Py_XDECREF(object);
    return f->failed ? NULL : object;
}

static void free_block(PyObject *capsule) { PyMem_Free(PyCapsule_GetPointer(capsule, NULL)); }

void *frame_allocate(frame *f, size_t count, size_t size) {
    if (f->failed) return NULL;
    void *block = PyMem_Calloc(count, size);
    PyObject *owner = block ? PyCapsule_New(block, NULL, free_block) : PyErr_NoMemory();
    if (!owner) PyMem_Free(block);
    return frame_keep(f, owner) ? block : NULL;
}

void *frame_options(frame *f, PyObject *given, size_t size) {
    if (f->failed || given == Py_None) return NULL;
    if (PyDict_Check(given)) return frame_allocate(f, 1, size);
    return frame_keep(f, PyErr_Format(PyExc_TypeError, "%s: the options must be a dict", f->name));
}

/* A failure sticks to the value, and is raised when that is read. A cancel does not, so it is raised now. */
void frame_settle(frame *f, ty_tensor *const *tensors, size_t count) {
    if (!f->reads_shared || count == 0 || !tensors[0] || ty_rank(tensors[0]) < 0 || ty_is_shared(tensors[0])) return;
    while (!tensors[count - 1]) count--;
    while (ty_eval(tensors, count) == TY_ERROR_CANCELLED) {
        if (interrupts_resume()) continue;
        PyGILState_STATE gil = PyGILState_Ensure();
        give_failure(f);
        PyGILState_Release(gil);
        return;
    }
}

PyObject *give_failure(frame *f) {
    f->failed = true;
    if (PyErr_Occurred()) return NULL;
    PyObject *message = PyUnicode_DecodeFSDefault(ty_last_error());
    PyObject *error = PyObject_CallFunction(hooks.make_error, "iN", (int)ty_last_status(), message);
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

PyObject *give_tensor(frame *f, ty_tensor *t) {
    if (ty_check(t) != TY_OK) return give_failure(f);
    PyTypeObject *type = (PyTypeObject *)hooks.tensor_type;
    handle *made = (handle *)type->tp_alloc(type, 0);
    if (made) made->tensor = ty_retain(t);
    return (PyObject *)made;
}

/* Steals the item, and on failure the tuple too. */
static PyObject *with_item(PyObject *tuple, size_t position, PyObject *item) {
    if (item && PyTuple_SetItem(tuple, (Py_ssize_t)position, item) == 0) return tuple;
    Py_DECREF(tuple);
    return NULL;
}

PyObject *give_tensors(frame *f, ty_tensor *const *tensors, size_t count) {
    size_t present = 0;
    while (present < count && tensors[present]) present++;
    PyObject *tuple = PyTuple_New((Py_ssize_t)present);
    for (size_t i = 0; tuple && i < present; i++) tuple = with_item(tuple, i, give_tensor(f, tensors[i]));
    return tuple;
}

PyObject *give_sym(frame *f, int64_t size) {
    if (size == TY_SYM_ERROR) return give_failure(f);
    if (!ty_sym_is_dynamic(size)) return PyLong_FromLongLong(size);
    return PyObject_CallFunction(hooks.size_type, "L", (long long)size);
}

PyObject *give_dims(frame *f, ty_dims dims) {
    if (dims.rank < 0) return give_failure(f);
    PyObject *tuple = PyTuple_New(dims.rank);
    for (int i = 0; tuple && i < dims.rank; i++) tuple = with_item(tuple, (size_t)i, give_sym(f, dims.at[i]));
    return tuple;
}

PyObject *give_dtype(UNUSED frame *f, ty_dtype dtype) { return PySequence_GetItem(hooks.dtypes, dtype); }

PyObject *give_string(UNUSED frame *f, const char *text) {
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape") : Py_NewRef(Py_None);
}

PyObject *give_text(frame *f, const char *text, size_t length) {
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, NULL) : give_failure(f);
}

PyObject *give_object(frame *f, void *object, const char *type, PyCapsule_Destructor free_object) {
    return object ? PyCapsule_New(object, type, free_object) : give_failure(f);
}
