/* The transforms whose bodies this thread is inside, and what a body may do there.
 *
 * Under vmap a tensor holds a node of one sample (lazy/transforms/batch.h), which has no value of its own. Outside a
 * trace, a cell is marked with the frame that it was made in, so that such a node cannot be written to an older one. In
 * a trace, planning finds a sample that has escaped, and by then no real tensor has changed. */
#ifndef TARRY_FRONTEND_TENSOR_TRANSFORM_FRAME_H
#define TARRY_FRONTEND_TENSOR_TRANSFORM_FRAME_H

#include "frontend/tensor/cell.h"
#include "lazy/transforms/batch.h"

#include <tarry/transforms.h>

enum { TRANSFORM_MAX_DEPTH = 32 };

/* A frame that is neither of the first two kinds differentiates its body. */
typedef struct transform_frame {
    batch batch; /* of a vmap; or its id is 0 */
    ty_randomness randomness;
    node *active; /* of a branch or a step, outside a trace, that only some samples take: the bool that tells which */

    uint64_t id; /* they rise */
    int depth;
    struct transform_frame *outer;
} transform_frame;

/* Makes the frame the thread's innermost. It is to be ended even if this fails. */
bool transform_begin(transform_frame *f);
void transform_end(transform_frame *f);

/* As trace_open_count, this spares every op the access to thread-local storage. */
extern atomic_int transform_open_count;
const transform_frame *transform_own_frame(void);
static inline const transform_frame *transform_innermost(void) {
    return atomic_load_explicit(&transform_open_count, memory_order_relaxed) > 0 ? transform_own_frame() : NULL;
}

/* The innermost vmap from f outwards, or NULL. */
const transform_frame *transform_mapping(const transform_frame *f);
bool transform_differentiates(void);

/* These record an error if the answer is no. */
bool transform_allows_write(const cell *c, const node *value);
bool transform_allows_draw(void);
/* A generator's seed, made one for each sample where that was asked for. */
node *transform_seed(node *seed);

/* In a branch, a sample that does not take it gets no gradient from the cell's value, has the index `low`, and starts
 * no loop. */
node *transform_guard_value(const cell *c, node *value);
node *transform_guard_index(node *index, sym low);
node *transform_guard_condition(node *goes_on);

#endif
