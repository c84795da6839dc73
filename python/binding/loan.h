/* Python objects that the library holds on to, and the count of memory that both sides can reach.
 *
 * The library lets go on any thread, perhaps inside a lock of its own or after the interpreter has ended, where waiting
 * for the GIL could hang. So ending a loan only queues it, and the next call from Python drops the reference. */
#ifndef TARRY_BINDING_LOAN_H
#define TARRY_BINDING_LOAN_H

#include "frame.h"

#include <stdatomic.h>

typedef struct loan {
    PyObject *object;
    bool is_memory;
    struct loan *next;
} loan;

/* The blocks of memory that are shared with other libraries, in either direction. */
extern atomic_long loan_shared_blocks;

/* Fails the frame if it gives NULL. */
loan *loan_begin(frame *f, PyObject *object, bool is_memory);
/* Takes a loan or NULL, and needs no GIL. */
void loan_end(void *ended);
void loan_collect(void);

#endif
