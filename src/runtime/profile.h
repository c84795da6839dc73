/* Timing the steps of plans, for the profile that is recording and for TARRY_DEBUG=time. */
#ifndef TARRY_RUNTIME_PROFILE_H
#define TARRY_RUNTIME_PROFILE_H

#include "schedule/work.h"

#define PROFILE_MAX_ROWS 65536
#define PROFILE_MAX_EVENTS (1 << 20)

/* The launches of one kernel, or all copies, or all checks. */
typedef struct profile_row {
    const char *name; /* with the sizes of the first */
    int64_t calls, nanoseconds;
    work work;
} profile_row;

typedef struct profile_event {
    int32_t row, thread;
    int64_t start, nanoseconds;
    work work;
} profile_event;

/* Zeroed at first, and under LOCK_PROFILE while it is recording. */
typedef struct profile {
    int64_t start;
    arena names;
    table row_of;
    LIST(profile_row) rows;
    LIST(profile_event) events;
    int64_t dropped_events; /* past the bounds, or for lack of memory */
} profile;

/* One profile records at a time, on all threads. Stopping one that is not recording does nothing. */
bool profile_start(profile *p);
void profile_stop(const profile *p);
void profile_free(profile *p);

/* Whether steps are to be timed. */
bool profile_is_wanted(void);
/* Notes a step that ran between two readings of machine_nanoseconds. It cannot fail. */
void profile_note(const plan *p, const step *s, const int64_t *slots, int64_t start, int64_t end);

#endif
