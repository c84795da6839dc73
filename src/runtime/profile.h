/* Timing the steps of plans, for the profile that is recording and for TARRY_DEBUG=time. */
#ifndef TARRY_RUNTIME_PROFILE_H
#define TARRY_RUNTIME_PROFILE_H

#include "schedule/diagram.h"

#define PROFILE_MAX_ROWS 65536
#define PROFILE_MAX_EVENTS (1 << 20)
#define PROFILE_MAX_PLANS 64

/* What a thread spends its time on. All but the first prepare a plan. */
typedef enum phase { PHASE_RUN, PHASE_TRACE, PHASE_SCHEDULE, PHASE_COMPILE, PHASE_TUNE, PHASE_COUNT } phase;

/* The launches of one kernel, or all copies, or all checks, under labels of one pattern. */
typedef struct profile_row {
    const char *name; /* with the sizes of the first */
    label_fold labels;
    ty_backend backend;
    int64_t calls, nanoseconds, compile_nanoseconds;
    work work;
} profile_row;

/* One launch. */
typedef struct profile_event {
    int32_t row, thread;
    label_id label;
    int64_t start, nanoseconds;
    work work;
} profile_event;

/* The steps of one plan that have run. */
typedef struct profile_plan {
    uint64_t serial;
    ty_backend backend;
    diagram diagram;
    int32_t *boxes; /* by step: its box's number plus 1, or 0 */
} profile_plan;

/* Zeroed at first, and under LOCK_PROFILE while it is recording. */
typedef struct profile {
    int64_t start, nanoseconds[PHASE_COUNT];
    int threads;
    arena names;
    table row_of;
    LIST(profile_row) rows;
    LIST(profile_event) events;
    LIST(profile_plan) plans;
    int64_t dropped_events; /* past the bounds, or for lack of memory */
} profile;

/* One profile records at a time, on all threads. Stopping one that is not recording does nothing. */
bool profile_start(profile *p);
void profile_stop(const profile *p);
void profile_free(profile *p);

/* Whether steps are to be timed. */
bool profile_is_wanted(void);

/* A step that has just run, since a reading of machine_nanoseconds. */
typedef struct timed_step {
    const plan *plan;
    uint64_t serial; /* which no other plan has had */
    ty_backend backend;
    const step *step;
    const int64_t *slots;
    int64_t start, compile_nanoseconds;
} timed_step;

/* Neither can fail. */
void profile_note(const timed_step *t);
void profile_note_phase(phase which, int64_t start);

#endif
