/* A position in a stage's loops, and the stage's values there. The interpreter works on a block of neighbouring
 * positions along one axis, the lane axis, so that each step of interpretation is spread over many elements. */
#ifndef TARRY_BACKENDS_INTERPRETER_CURSOR_H
#define TARRY_BACKENDS_INTERPRETER_CURSOR_H

#include "backends/backend.h"

#include <stdalign.h>

#define CPU_LANES 256

/* Values to compute, operands first. */
typedef struct cpu_steps {
    int32_t count;
    value_id *ids;
} cpu_steps;

/* A stage's loops at one launch. */
typedef struct cpu_loops {
    int64_t extents[KERNEL_MAX_AXES];
    int lane_axis; /* or NO_AXIS, for blocks of one position */
} cpu_loops;

/* One value, for each lane. If it is the same for all, or counts up from the first, it is filled in on demand. */
typedef struct cpu_register {
    const void *lanes; /* `own`, or the memory that a load would only have copied */
    int filled;
    alignas(64) unsigned char own[CPU_LANES * sizeof(scalar)];
} cpu_register;

typedef struct cpu_cursor {
    const launch *launch;
    void *const *scratches;
    cpu_register *registers;

    const kernel_stage *stage;
    const cpu_loops *loops;
    int64_t position[KERNEL_MAX_AXES]; /* of the first lane */
    int lane_count;
    uint64_t moved; /* the axes that have moved since cpu_cursor_update */
} cpu_cursor;

/* Starts on a stage. The position stays, but no value is current. */
void cpu_cursor_enter(cpu_cursor *c, const kernel_stage *stage, const cpu_loops *loops);

/* These take the axes from `first` to `end` - 1 as one loop over blocks, in row-major order. */
int64_t cpu_loops_block_count(const cpu_loops *loops, int first, int end);
void cpu_cursor_seek(cpu_cursor *c, int first, int end, int64_t block);
/* False after the last block. */
bool cpu_cursor_advance(cpu_cursor *c, int first, int end);

/* Computes the values that the cursor's moves have changed. A stage may use this with one list of steps only. */
void cpu_cursor_update(cpu_cursor *c, const cpu_steps *steps);
/* Computes all of the values. */
void cpu_cursor_compute(cpu_cursor *c, const cpu_steps *steps);
/* A computed value, with all of the block's lanes. */
const void *cpu_cursor_lanes(cpu_cursor *c, value_id id);
/* Where the caller writes all lanes of a value that it computes itself. */
void *cpu_cursor_define(cpu_cursor *c, value_id id);
/* Makes the stage's stores, lane after lane. */
void cpu_cursor_store(cpu_cursor *c);

#endif
