/* A dependency graph whose items merge into clusters without ever forming a cycle. Items are visited in a topological
 * order, and each gets its incoming edges before it is merged. A cluster is named by its last item. */
#ifndef TARRY_SCHEDULE_DAG_H
#define TARRY_SCHEDULE_DAG_H

#include "base/list.h"
#include "lazy/sym.h"

typedef LIST(int32_t) id_list;

typedef struct dag_edge {
    int32_t from, to;
    int32_t next_in, next_out; /* the item's other edges, or -1 */
    sym label;
} dag_edge;

typedef struct dag_item {
    int32_t cluster, next_member; /* members are linked in falling order, from the one that names the cluster */
    int32_t first_in, first_out;
    int32_t visit;
} dag_item;

typedef struct dag {
    arena *arena;
    dag_item *items;
    size_t count;
    LIST(dag_edge) edges;
    int32_t visit;
} dag;

bool dag_begin(dag *d, arena *a, size_t count);
bool dag_add_edge(dag *d, int32_t from, int32_t to, sym label);
static inline int32_t dag_cluster(const dag *d, int32_t item) { return d->items[item].cluster; }

/* Whether no path joins the two clusters by way of a third. The search is bounded, and says no when it gives up. */
bool dag_may_merge(dag *d, int32_t a, int32_t b);
/* Folds the labels of the edges between two clusters into `start`. */
sym dag_fold_labels(const dag *d, int32_t a, int32_t b, sym start, sym (*fold)(sym, sym));
/* Gives the merged cluster. */
int32_t dag_merge(dag *d, int32_t a, int32_t b);

/* Lists the clusters, each after those that it depends on, and otherwise in the order of their names. */
bool dag_order(dag *d, id_list *order);
/* Lists a cluster's members in rising order. */
bool dag_members(const dag *d, int32_t cluster, id_list *members);

#endif
