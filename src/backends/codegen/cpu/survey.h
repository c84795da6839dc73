/* What lowering finds out about a stage before it writes any code.
 *
 * Results must not change when a size turns from a constant into a parameter. So whatever decides the order of a sum
 * uses `bound` and the facts below, and `size` serves only choices that leave every bit as it is. */
#ifndef TARRY_BACKENDS_CODEGEN_CPU_SURVEY_H
#define TARRY_BACKENDS_CODEGEN_CPU_SURVEY_H

#include "backends/codegen/ir/region.h"

/* As a root: all that the stage stores, with the result of its reduction taken as given. */
#define STORES NO_VALUE

/* Sets of axes, for a value or an address: along which it changes, by even steps, and by steps of exactly 1. */
typedef struct slopes {
    uint32_t varies, linear, unit;
} slopes;

typedef struct survey {
    const kernel *kernel;
    const kernel_stage *stage;
    bool rows_interleaved; /* in scratches, the elements of neighbouring rows are neighbours */
    slopes *values;
    bool *marks;
    value_id fold; /* the reduction or running op, or NO_VALUE */
    uint32_t outer, inner;
    int lanes;
    /* Within one tile of rows: the magnitude of each axis, and the best guess at its extent. */
    int64_t bound[KERNEL_MAX_AXES], size[KERNEL_MAX_AXES];
    int64_t whole_size[KERNEL_MAX_AXES]; /* over all rows */
} survey;

/* Of the stage as a whole, with rows not interleaved. Gives false when memory runs out. */
bool survey_stage(survey *s, arena *a, const target *t, const kernel *k, const kernel_stage *stage);
/* Of one tile of rows at a time. */
void survey_narrow(survey *s, int64_t tile_rows, bool interleaved);

slopes survey_access(const survey *s, const kernel_access *access);
/* Marks the values that go into the root, and no others. */
void survey_mark(const survey *s, value_id root);
/* The same, but not past the values that are given. */
void survey_mark_until(const survey *s, value_id root, const bool *given);
/* Whether the stage sums a product of floats, and if so the two factors. */
bool survey_factors(const survey *s, value_id factors[2]);

/* Products over a set of axes. They saturate far below overflow. */
int64_t survey_bound(const survey *s, uint32_t axes);
int64_t survey_size(const survey *s, uint32_t axes);
int64_t survey_whole_size(const survey *s, uint32_t axes);
/* The lanes of a vector along the axis. */
int survey_lanes(const survey *s, int axis);
/* For a long chain of arithmetic: those of two vectors, so that each fills the other's waits, if the axis is long. */
int survey_paired_lanes(const survey *s, int axis);

/* Roughly the instructions that one vector of the root takes, if every access is contiguous. */
int64_t survey_work(const survey *s, value_id root);
/* The same with vectors along this axis. A load that is contiguous along one of `turnable` can be transposed. */
double survey_vector_cost(const survey *s, value_id root, int axis, uint32_t turnable);
/* The same for each position, by magnitudes. */
double survey_position_cost(const survey *s, value_id root, int axis, uint32_t turnable);
/* The axes, with the one that is cheapest to take vectors along last. */
axis_list survey_order(const survey *s, value_id root, uint32_t axes);

#endif
