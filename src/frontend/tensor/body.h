/* Tracing the bodies of a branch or a loop (lazy/control.h), inside the trace of a function.
 *
 * The first time that a body touches a cell from outside it, the cell is *lifted*: it holds a PARAMETER until the frame
 * ends. So the body's graph is closed, and a lifted cell that ends with another node has been written to. */
#ifndef TARRY_FRONTEND_TENSOR_BODY_H
#define TARRY_FRONTEND_TENSOR_BODY_H

#include "frontend/tensor/cell.h"
#include "lazy/control.h"

/* It holds a reference to the cell and to each node. */
typedef struct lifted_cell {
    cell *cell;
    node *outer, *parameter;
    uint64_t outer_frame;
    sym length;    /* of a growable */
    bool is_fixed; /* the host has read it, so it must not change */
} lifted_cell;

/* The two bodies of a branch share a frame. */
typedef struct body_frame {
    uint64_t id; /* they rise */
    int depth;
    struct body_frame *outer;
    LIST(lifted_cell) lifted;
} body_frame;

/* Makes a zeroed frame the thread's innermost. It is to be ended even if this fails. */
bool body_begin(body_frame *f);
/* Gives the cells their outer nodes back. The list stays until body_free. */
void body_end(body_frame *f);
void body_free(body_frame *f);

/* Of the innermost frame, or 0. A new cell is marked with it. */
uint64_t body_id(void);
/* Lifts one of the trace's cells into each frame that it has yet to enter. Gives it, or NULL. */
cell *body_lift(cell *c);
/* Whether such a cell is from outside the innermost frame. */
bool body_has_lifted(const cell *c);
/* The node that the cell had before it was lifted, if it has not been written since; or else its present one. */
node *body_unwritten_value(const cell *c);
/* Notes that the host has read that node. */
void body_fix(const cell *c);
/* The node that the cell has outside all frames. */
const node *body_outer_value(const cell *c);
/* In a frame this fails, with the message that a body cannot do `what`. */
bool body_forbids(const char *what);

#endif
