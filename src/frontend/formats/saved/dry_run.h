/* A saved graph traced on stand-ins for its leaves, so that it is verified and planned without data and without a
 * compiler. Binding i of the compiled trace is leaf i, and slot i is dynamic axis i. */
#ifndef TARRY_FRONTEND_FORMATS_SAVED_DRY_RUN_H
#define TARRY_FRONTEND_FORMATS_SAVED_DRY_RUN_H

#include "frontend/formats/saved/saved_graph.h"
#include "schedule/size_class.h"

typedef struct dry_run {
    const saved_graph *saved_graph;
    compiled_trace *compiled_trace;
    snapshot snapshot;
    size_classes classes;
    plan *plans; /* by class */
} dry_run;

/* Fills a zeroed dry run, but for its classes and plans; it is to be freed even on failure. The first one that succeeds
 * describes the saved graph's outputs. */
ty_status dry_run_trace(dry_run *d, saved_graph *b);
/* Traces, and finds the classes. Their plans are left empty. */
ty_status dry_run_classify(dry_run *d, saved_graph *b);
ty_status dry_run_plan(dry_run *d, size_t class_number, bool packs);
void dry_run_free(dry_run *d);
/* Traces, and frees the trace. */
ty_status dry_run_verify(saved_graph *b);

#endif
