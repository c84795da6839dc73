/* A position in a stage's loops, and the stage's values there. The interpreter works on a block of neighbouring
 * positions along one axis, the lane axis, so that each step of interpretation is spread over many elements. */
#ifndef TARRY_BACKENDS_INTERPRETER_CURSOR_H
#define TARRY_BACKENDS_INTERPRETER_CURSOR_H

#include "backends/backend.h"

#include <stdalign.h>

#define INTERPRETER_LANES 256

/* Values to compute, operands first. */
typedef struct value_list {
    int32_t count;
    value_id *ids;
} value_list;

/* A stage's loops at one launch. */
typedef struct stage_loops {
    int64_t extents[KERNEL_MAX_AXES];
    int lane_axis; /* or NO_AXIS, for blocks of one position */
} stage_loops;

/* One value, for each lane. If it is the same for all, or counts up from the first, it is filled in on demand. */
typedef struct lane_register {
    const void *lanes; /* `own`, or the memory that a load would only have copied */
    int filled;
    alignas(64) unsigned char own[INTERPRETER_LANES * sizeof(scalar)];
} lane_register;

typedef struct cursor {
    const launch *launch;
    void *const *scratches;
    lane_register *registers;

    const kernel_stage *stage;
    const stage_loops *loops;
    int64_t position[KERNEL_MAX_AXES]; /* of the first lane */
    int lane_count;
    uint64_t moved; /* the axes that have moved since cursor_update */
} cursor;

/* Starts on a stage. The position stays, but no value is current. */
void cursor_enter(cursor *c, const kernel_stage *stage, const stage_loops *loops);

/* These take the axes from `first` to `end` - 1 as one loop over blocks, in row-major order. */
int64_t stage_loops_block_count(const stage_loops *loops, int first, int end);
void cursor_seek(cursor *c, int first, int end, int64_t block);
/* False after the last block. */
bool cursor_advance(cursor *c, int first, int end);

/* Computes the values that the cursor's moves have changed. A stage may use this with one list of steps only. */
void cursor_update(cursor *c, const value_list *steps);
/* Computes all of the values. */
void cursor_compute(cursor *c, const value_list *steps);
/* A computed value, with all of the block's lanes. */
const void *cursor_lanes(cursor *c, value_id id);
/* Where the caller writes all lanes of a value that it computes itself. */
void *cursor_define(cursor *c, value_id id);
/* Makes the stage's stores, lane after lane. */
void cursor_store(cursor *c);

#endif
