/* The steps that random graphs are made of. A step draws all its choices from the graph's generator, so from the same
 * state it builds the same ops on every backend.
 *
 * Most steps have one right result, to the bit. Sums may be taken in any order, so they get *tame* operands: small
 * integers, NaNs and infinities, whose sums are exact in every order. The steps that remain are approximate. */
#ifndef TARRY_TESTS_RANDOM_STEPS_H
#define TARRY_TESTS_RANDOM_STEPS_H

#include "support.h"

#define GRAPH_STEPS 14
#define GRAPH_EXTENTS 4
#define TAME_LIMIT 15

typedef struct operand {
    ty_tensor *tensor;
    bool tame;
} operand;

typedef struct graph {
    uint64_t random;
    int64_t extents[GRAPH_EXTENTS]; /* few, so that shapes often meet */
    ty_dtype dtype;                 /* of most inputs */
    operand operands[GRAPH_STEPS];
    int operand_count;
} graph;

enum { STEP_TAME = 1, STEP_APPROXIMATE = 2, STEP_LINEAR = 4 };

typedef struct step {
    const char *name;
    /* The result is an error if the ops refuse these choices, as they may. */
    ty_tensor *(*build)(graph *g, ty_tensor *x);
    unsigned traits;
    int weight;
} step;

extern const step steps[];
extern const size_t step_count;

/* An empty graph. Graphs of one `form` take the same steps where they can, on extents that depend on `size`. */
graph graph_new(uint64_t form, uint64_t size);
/* Takes a random step from one of the graph's operands, or from a new input. */
ty_tensor *graph_step(graph *g, const step **taken);

#endif
