/* How threads share a reduction or a scan, in four levels:
 *
 *     lanes     a thread loads vectors along the dense axis, which may be reduced or kept
 *     thread    it accumulates every group.size-th vector of its split
 *     group     the threads of one output combine their totals; `across` groups take neighbouring outputs
 *     splits    if the outputs are too few to fill a GPU, several blocks share each one; see split_k.h
 *
 * If the dense axis is reduced, a group's members are neighbouring threads. If it is kept, neighbours take different
 * outputs. Either way the loads coalesce. */
#ifndef TARRY_BACKENDS_CODEGEN_GPU_REDUCTION_H
#define TARRY_BACKENDS_CODEGEN_GPU_REDUCTION_H

#include "backends/codegen/gpu/thread_view.h"

typedef struct reduction {
    const thread_view *view;
    value_id id, operand;
    op op;
    ty_dtype dtype;         /* of the accumulators */
    flat_axes outer, inner; /* the padding is the number of lanes; at most one of them has several */
    thread_group group, across;
    int splits;
} reduction;

/* Divides the thread group `within`, or if that is NULL a whole grid. */
bool reduction_plan(reduction *r, const thread_view *tv, const thread_group *within);

/* The parts of planning, for a caller that chooses for itself. The second cuts `within` into groups of `size`. */
void reduction_describe(reduction *r, const thread_view *tv);
void reduction_form_groups(reduction *r, thread_group within, int size, bool members_adjacent);

/* A tile has one output, or one vector of them, for each group. Entering one gives whether this thread's output is in
 * range. */
ir_value reduction_tiles(const reduction *r);
ir_value reduction_enter_tile(const reduction *r, point *p, ir_value tile);
/* Opens the loop over a split's terms, which lasts until ir_end. Each iteration has a vector for each of the group's
 * threads. Gives whether this thread's is in range. */
ir_value reduction_loop(const reduction *r, point *p, ir_value split);

/* A thread's accumulator, which is variables; and the loop that adds a split's terms to it. */
partial reduction_start(const reduction *r);
void reduction_accumulate(const reduction *r, point at_output, ir_value exists, ir_value split, partial accumulator);
/* Combines the group's accumulators. All the block's threads must come together. */
partial reduction_total(const reduction *r, partial accumulator);
/* The three steps above in one. */
partial reduction_of_split(const reduction *r, const point *at_output, ir_value exists, ir_value split);
/* Whether the output exists, and this thread has rank 0 in its group. */
ir_value reduction_leads(const reduction *r, ir_value exists);
/* Computes the epilogue and stores, in the group's leader. */
void reduction_store(const reduction *r, point at_output, ir_value exists, partial total);

#endif
