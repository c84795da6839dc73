/* Decides which values of a snapshot outlive its evaluation, and so which inputs it may overwrite.
 *
 * A node escapes if anything can still reach it afterwards: it has references that the snapshot does not account
 * for, or a user of it escapes and keeps its sources. The rest die when the evaluation ends. */
#ifndef TARRY_RUNTIME_LIVENESS_H
#define TARRY_RUNTIME_LIVENESS_H

#include "runtime/evaluate.h"
#include "runtime/snapshot.h"

enum { LONG_CHAIN = 8 }; /* ops that are not worth computing a third time */

/* The old value of a node whose buffer is overwritten in part although the node escapes: the new value, with the
 * saved parts put back. A stale reader so costs the size of the write, not of the tensor. */
typedef struct undo {
    node *old, *updated;
    node *replacement;
    int32_t output; /* of `updated` */
    int64_t debt;   /* the bytes in the chain of such replacements that ends here */
} undo;

/* Holds a reference to each node that it names. */
typedef struct liveness {
    LIST(node *) receivers; /* of each graph output */
    LIST(node *) claimed;   /* the nodes of donated inputs */
    LIST(node *) bundles;
    LIST(undo) undos;
} liveness;

/* Adds the graph's outputs and marks its donated inputs. The roots are visits, or -1 where there is nothing to do.
 */
bool liveness_decide(liveness *r, snapshot *s, const evaluation *request, const int32_t *roots);
void liveness_free(liveness *r);

#endif
