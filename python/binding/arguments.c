/* Python objects as the arguments of C functions. */
#include "frame.h"
#include "loan.h"

static void *refuse(frame *f, PyObject *o, const char *expected) {
    PyErr_Format(PyExc_TypeError, "%s: expected %s, not %s", f->name, expected, Py_TYPE(o)->tp_name);
    return frame_keep(f, NULL);
}

static void note_failure(frame *f) { f->failed = PyErr_Occurred() != NULL; }

bool take_bool(frame *f, PyObject *o) {
    int truth = f->failed ? 0 : PyObject_IsTrue(o);
    f->failed |= truth < 0;
    return truth > 0;
}

double take_double(frame *f, PyObject *o) {
    if (f->failed) return 0;
    double value = PyFloat_AsDouble(o);
    note_failure(f);
    return value;
}

int64_t take_int64(frame *f, PyObject *o) {
    if (!f->failed && !PyIndex_Check(o)) refuse(f, o, "an integer");
    if (f->failed) return 0;
    int64_t value = PyLong_AsLongLong(o);
    note_failure(f);
    return value;
}

static bool is_sym(PyObject *o) { return Py_IS_TYPE(o, (PyTypeObject *)hooks.size_type); }

int64_t take_sym(frame *f, PyObject *o) {
    if (f->failed) return 0;
    if (is_sym(o)) return take_int64(f, frame_keep(f, PyObject_GetAttrString(o, "_handle")));
    if (PyLong_Check(o) || !PyObject_TypeCheck(o, &handle_type) || !ty_is_tracing()) return take_int64(f, o);
    int64_t size = ty_sym_from_tensor(((handle *)o)->tensor);
    if (size == TY_SYM_ERROR) give_failure(f);
    return size;
}

static int64_t take_within(frame *f, PyObject *o, int64_t low, int64_t high) {
    int64_t value = take_int64(f, o);
    if (f->failed || (value >= low && value <= high)) return value;
    frame_keep(f, PyErr_Format(PyExc_OverflowError, "%s: %S is out of range", f->name, o));
    return 0;
}

int take_int(frame *f, PyObject *o) { return (int)take_within(f, o, INT_MIN, INT_MAX); }
size_t take_size(frame *f, PyObject *o) { return (size_t)take_within(f, o, 0, PY_SSIZE_T_MAX); }

/* Negative values wrap, as PyTorch's seeds do. */
uint64_t take_uint64(frame *f, PyObject *o) {
    if (f->failed) return 0;
    uint64_t value = PyLong_AsUnsignedLongLongMask(o);
    note_failure(f);
    return value;
}

ty_dtype take_dtype(frame *f, PyObject *o) {
    if (f->failed) return TY_F32;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(hooks.dtypes); i++)
        if (PyTuple_GET_ITEM(hooks.dtypes, i) == o) return (ty_dtype)i;
    if (o == (PyObject *)&PyFloat_Type) return TY_F64;
    if (o == (PyObject *)&PyLong_Type) return TY_I64;
    if (o == (PyObject *)&PyBool_Type) return TY_BOOL;
    refuse(f, o, "a tarry.dtype");
    return TY_F32;
}

static ty_dims dims_of(frame *f, PyObject *o, int64_t (*take_one)(frame *, PyObject *),
                       const int64_t *(*take_many)(frame *, PyObject *)) {
    if (f->failed || o == Py_None) return TY_ALL;
    if (!PyTuple_Check(o) && !PyList_Check(o)) return TY_DIMS(take_one(f, o));
    const int64_t *values = take_many(f, o);
    size_t count = take_length(f);
    return f->failed ? TY_ALL : ty_dims_from(values, count);
}

ty_dims take_dims(frame *f, PyObject *o) { return dims_of(f, o, take_int64, take_integers); }
ty_dims take_sym_dims(frame *f, PyObject *o) { return dims_of(f, o, take_sym, take_syms); }

/* NULL for an object that is neither a tensor nor a Python number. */
static ty_tensor *as_tensor(frame *f, PyObject *o) {
    if (PyObject_TypeCheck(o, &handle_type)) {
        ty_tensor *t = ((handle *)o)->tensor;
        f->reads_shared |= loan_shared_blocks > 0 && ty_is_shared(t);
        return t;
    }
    if (PyFloat_Check(o)) return ty_float(PyFloat_AS_DOUBLE(o));
    if (PyBool_Check(o)) return ty_bool(o == Py_True);
    return PyLong_Check(o) ? ty_int(take_int64(f, o)) : NULL;
}

ty_tensor *take_tensor(frame *f, PyObject *o) {
    if (f->failed || o == Py_None) return NULL;
    ty_tensor *t = as_tensor(f, o);
    PyObject *coerced = t ? NULL : frame_keep(f, PyObject_CallOneArg(hooks.coerce, o));
    if (coerced) t = as_tensor(f, coerced);
    return t || f->failed ? t : refuse(f, o, "a tensor or a number");
}

const char *take_string(frame *f, PyObject *o) {
    if (f->failed || o == Py_None) return NULL;
    PyObject *bytes = NULL;
    if (!PyUnicode_FSConverter(o, (void *)&bytes)) bytes = NULL;
    return frame_keep(f, bytes) ? PyBytes_AS_STRING(bytes) : NULL;
}

void *take_object(frame *f, PyObject *o, const char *type) {
    if (f->failed || o == Py_None) return NULL;
    return PyCapsule_IsValid(o, type) ? PyCapsule_GetPointer(o, type) : refuse(f, o, type);
}

static void note_length(frame *f, size_t length) {
    if (f->has_length && f->length != length)
        frame_keep(f, PyErr_Format(PyExc_ValueError, "%s: lists of %zu and %zu differ", f->name, f->length, length));
    f->has_length = true;
    f->length = length;
}

size_t take_length(frame *f) {
    size_t length = f->has_length ? f->length : 0;
    f->has_length = false;
    return length;
}

/* The tuple keeps the items alive, whatever another thread does to the list. */
static void *take_list(frame *f, PyObject *o, size_t size, void (*convert)(frame *, PyObject *, void *)) {
    PyObject *items = f->failed ? NULL : frame_keep(f, PySequence_Tuple(o));
    if (!items) return NULL;
    size_t count = (size_t)PyTuple_GET_SIZE(items);
    note_length(f, count);
    char *values = frame_allocate(f, count, size);
    for (size_t i = 0; !f->failed && i < count; i++) convert(f, PyTuple_GET_ITEM(items, i), values + i * size);
    return values;
}

static void convert_tensor(frame *f, PyObject *o, void *place) { *(ty_tensor **)place = take_tensor(f, o); }
static void convert_string(frame *f, PyObject *o, void *place) { *(const char **)place = take_string(f, o); }
static void convert_integer(frame *f, PyObject *o, void *place) { *(int64_t *)place = take_int64(f, o); }
static void convert_sym(frame *f, PyObject *o, void *place) { *(int64_t *)place = take_sym(f, o); }

static void convert_metadata(frame *f, PyObject *o, void *place) {
    ty_metadata *note = place;
    f->failed = !PyArg_ParseTuple(o, "ss;metadata must map strings to strings", &note->key, &note->value);
}

/* A bound beyond any extent is clamped, since a trace would take it for a mangled size. */
static int64_t take_bound(frame *f, PyObject *o, int64_t absent) {
    if (f->failed || o == Py_None) return absent;
    if (is_sym(o)) return take_sym(f, o);
    int64_t bound = PyIndex_Check(o) ? PyNumber_AsSsize_t(o, NULL) : take_int64(f, o);
    note_failure(f);
    int64_t largest = ty_is_tracing() ? (int64_t)1 << 47 : TY_END - 1;
    return bound > largest ? TY_END - 1 : bound < -largest ? -(TY_END - 1) : bound;
}

static ty_index_item take_slice(frame *f, PyObject *o) {
    const PySliceObject *slice = (PySliceObject *)o;
    int64_t step = is_sym(slice->step) ? take_int64(f, slice->step) : take_bound(f, slice->step, 1);
    if (!f->failed && step == 0) frame_keep(f, PyErr_Format(PyExc_ValueError, "slice step cannot be zero"));
    int64_t start = take_bound(f, slice->start, step < 0 ? TY_END : 0);
    return ty_range(start, take_bound(f, slice->stop, TY_END), step);
}

static void convert_index_item(frame *f, PyObject *o, void *place) {
    ty_index_item *item = place;
    if (o == Py_None)
        *item = ty_new_axis();
    else if (o == Py_Ellipsis)
        *item = ty_ellipsis();
    else if (PySlice_Check(o))
        *item = take_slice(f, o);
    else
        *item = PyLong_Check(o) || is_sym(o) ? ty_at(take_sym(f, o)) : ty_by(take_tensor(f, o));
}

ty_tensor *const *take_tensors(frame *f, PyObject *o) {
    return (ty_tensor *const *)take_list(f, o, sizeof(ty_tensor *), convert_tensor);
}

const char *const *take_strings(frame *f, PyObject *o) {
    return (const char *const *)take_list(f, o, sizeof(char *), convert_string);
}

const int64_t *take_integers(frame *f, PyObject *o) { return take_list(f, o, sizeof(int64_t), convert_integer); }
const int64_t *take_syms(frame *f, PyObject *o) { return take_list(f, o, sizeof(int64_t), convert_sym); }

const ty_metadata *take_metadata(frame *f, PyObject *o) {
    return take_list(f, o, sizeof(ty_metadata), convert_metadata);
}

const ty_index_item *take_index_items(frame *f, PyObject *o) {
    return take_list(f, o, sizeof(ty_index_item), convert_index_item);
}

static void *take_buffer(frame *f, PyObject *o, bool writable) {
    PyObject *view = f->failed ? NULL : frame_keep(f, PyMemoryView_FromObject(o));
    if (!view) return NULL;
    const Py_buffer *buffer = PyMemoryView_GET_BUFFER(view);
    if (!PyBuffer_IsContiguous(buffer, 'C') || (writable && buffer->readonly))
        return refuse(f, o, writable ? "a writable row-major buffer" : "a row-major buffer");
    note_length(f, (size_t)buffer->len);
    return buffer->buf;
}

const void *take_readable(frame *f, PyObject *o) { return take_buffer(f, o, false); }
void *take_writable(frame *f, PyObject *o) { return take_buffer(f, o, true); }
