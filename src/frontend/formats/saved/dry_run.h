/* A blueprint traced on stand-ins for its leaves, so that it is verified and planned without data and without a
 * compiler. Binding i of the recording is leaf i, and slot i is dynamic axis i. */
#ifndef TARRY_FRONTEND_FORMATS_SAVED_DRY_RUN_H
#define TARRY_FRONTEND_FORMATS_SAVED_DRY_RUN_H

#include "frontend/formats/saved/blueprint.h"

typedef struct dry_run {
    const blueprint *blueprint;
    recording *recording;
    snapshot snapshot;
    plan plan;
} dry_run;

/* Fills a zeroed dry run, but for its plan; it is to be freed even on failure. The first one that succeeds describes
 * the blueprint's outputs. */
ty_status dry_run_trace(dry_run *d, blueprint *b);
ty_status dry_run_plan(dry_run *d, blueprint *b);
void dry_run_free(dry_run *d);
/* Traces, and frees the trace. */
ty_status dry_run_verify(blueprint *b);

#endif
