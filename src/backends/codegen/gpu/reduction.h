/* How threads share a reduction or a scan. A team works on each output, and `across` teams work side by side on
 * neighbouring outputs. Whichever way memory is dense, neighbouring threads and a thread's lanes go that way. When
 * there are too few outputs to fill a GPU, each one's inputs are cut into pieces, which different blocks take. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_REDUCTION_H
#define TARRY_BACKENDS_CODEGEN_GPU_REDUCTION_H

#include "backends/codegen/gpu/thread_view.h"

#define SHORTEST_RUN 4

typedef struct reduction {
    const thread_view *view;
    value_id id, operand;
    op op;
    ty_dtype dtype;         /* of what is added up */
    flat_axes outer, inner; /* their padding is also their lanes, and at most one has several */
    thread_group group, across;
    int splits;
} reduction;

/* For a crew, or if it is NULL for a grid of blocks of GPU_BLOCK_THREADS. */
bool reduction_plan(reduction *r, const thread_view *tv, const thread_group *within);

/* The two halves of planning, for a caller that chooses for itself. */
void reduction_describe(reduction *r, const thread_view *tv);
void reduction_form_groups(reduction *r, thread_group within, int size, bool members_adjacent);

/* A tile is an output, or a vector of them, for each team. Entering one gives whether this thread's output exists. */
ir_value reduction_tiles(const reduction *r);
ir_value reduction_enter_tile(const reduction *r, point *p, ir_value tile);
/* Loops, until ir_end, over the vectors of inputs in a piece, a team's worth at a time. Gives whether this thread's
 * vector exists. */
ir_value reduction_loop(const reduction *r, point *p, ir_value split);

/* A thread's share of a reduction: variables, to which each call of reduction_accumulate adds a piece. */
partial reduction_start(const reduction *r);
void reduction_accumulate(const reduction *r, point at_output, ir_value exists, ir_value split, partial share);
/* Combines the team's shares. All the block's threads must come together. */
partial reduction_total(const reduction *r, partial share);
partial reduction_of_split(const reduction *r, const point *at_output, ir_value exists, ir_value split);
ir_value reduction_leads(const reduction *r, ir_value exists);
/* Computes the epilogue and stores, in one thread of the team. */
void reduction_store(const reduction *r, point at_output, ir_value exists, partial total);

#endif
