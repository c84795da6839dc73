#include "threads.h"

#include <unistd.h>

/* These three are under the GIL. `seeding` numbers the main thread's seeds. */
static uint64_t main_seed, seeding = 1, followers;

#define SEEDS_ITSELF UINT64_MAX
static _Thread_local uint64_t seeding_followed;

bool threads_is_main(void) { return gettid() == getpid(); }

bool threads_follow_seed(void) {
    /* In a trace, seeding would become one of the function's effects. */
    if (seeding_followed >= seeding || ty_is_tracing()) return true;
    seeding_followed = threads_is_main() ? SEEDS_ITSELF : seeding;
    /* A seed is scrambled before use, so any two give unrelated streams. The step, 2^64 over the golden ratio, only
     * keeps these away from the seeds that people choose. */
    if (threads_is_main() || ty_manual_seed(main_seed + ++followers * UINT64_C(0x9e3779b97f4a7c15)) == TY_OK)
        return true;
    seeding_followed = 0;
    return false;
}

/* To be called when the program has set this thread's default generator. */
static PyObject *note_seed(UNUSED PyObject *module, PyObject *seed) {
    uint64_t bits = PyLong_AsUnsignedLongLongMask(seed);
    if (PyErr_Occurred()) return NULL;
    seeding_followed = SEEDS_ITSELF;
    if (threads_is_main()) main_seed = bits, seeding++, followers = 0;
    Py_RETURN_NONE;
}

PyMethodDef thread_functions[] = {{"note_seed", note_seed, METH_O, NULL}, {0}};
