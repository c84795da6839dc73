#include "loan.h"

atomic_long loan_shared_blocks;

static _Atomic(loan *) ended_loans;

loan *loan_begin(frame *f, PyObject *object, bool is_memory) {
    if (f->failed) return NULL;
    loan *made = PyMem_Malloc(sizeof *made);
    if (!made) {
        frame_keep(f, PyErr_NoMemory());
        return NULL;
    }
    *made = (loan){Py_NewRef(object), is_memory, NULL};
    loan_shared_blocks += is_memory;
    return made;
}

void loan_end(void *ended) {
    loan *l = ended;
    if (!l) return;
    loan_shared_blocks -= l->is_memory;
    l->next = atomic_load(&ended_loans);
    while (!atomic_compare_exchange_weak(&ended_loans, &l->next, l)) continue;
}

/* Dropping an object may end more loans. The outermost call takes those too, so a long chain uses no stack. */
void loan_collect(void) {
    static _Thread_local bool collecting;
    if (!atomic_load_explicit(&ended_loans, memory_order_relaxed) || collecting) return;
    collecting = true;
    for (loan *l = atomic_exchange(&ended_loans, NULL); l;) {
        loan *next = l->next;
        Py_DECREF(l->object);
        PyMem_Free(l);
        l = next ? next : atomic_exchange(&ended_loans, NULL);
    }
    collecting = false;
}
