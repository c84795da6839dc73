/* The invariants of the scheduler's forms, which TARRY_VERIFY checks after each pass. A broken one is
 * TY_ERROR_INTERNAL, with a message that names `pass`. */
#ifndef TARRY_SCHEDULE_VERIFY_H
#define TARRY_SCHEDULE_VERIFY_H

#include "schedule/schedule.h"

bool verify_graph(const graph *g, const char *pass);
/* Checks whatever the passes so far have filled in: cuts, stages, units, homes and the order. */
bool verify_schedule(const schedule *s, const char *pass);
bool verify_plan(const plan *p, const char *pass);

#endif
