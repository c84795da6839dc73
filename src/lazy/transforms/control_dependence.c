#include "lazy/transforms/control_dependence.h"

#include "base/lock.h"
#include "lazy/transforms/gradient_rules.h"

control_dependence control_dependence_new(arena *a, const control *c) {
    return (control_dependence){ARENA_NEW(a, bool, c->inputs.count), ARENA_NEW(a, bool, control_result_count(c))};
}

static bool is_parameter(const node *n, void *parameters) {
    return table_find(parameters, (const void *)&n, sizeof(node *)) != NULL;
}

/* `marked` is by entry of the walk. Gives whether a carried input was newly marked. */
static bool spread_once(const control_dependence *d, const control *c, const node_walk *w, bool *marked) {
    for (size_t i = 0; i < c->inputs.count; i++) {
        const int64_t *position = node_walk_find(w, c->inputs.at[i].parameter);
        if (position) marked[*position] = d->inputs[i];
    }
    for (size_t i = 0; i < w->entries.count; i++) {
        const node *n = w->entries.at[i].node;
        for (int k = 0; !marked[i] && k < w->entries.at[i].source_count; k++)
            marked[i] = (!w->follows || (n->requires_grad && n->op != OP_LEAF && w->follows(n, k))) &&
                        marked[node_walk_position(w, n->sources[k])];
    }
    for (const control_body *b = c->bodies; b < c->bodies + control_body_count(c->kind); b++)
        for (size_t i = 0; i < b->results.count; i++) d->results[i] |= marked[node_walk_position(w, b->results.at[i])];
    bool grows = false;
    for (size_t i = 0; i < c->carried; i++) {
        grows |= d->results[i] && !d->inputs[i];
        d->inputs[i] = d->results[i] = d->inputs[i] || d->results[i];
    }
    return grows;
}

bool control_dependence_spread(const control_dependence *d, const control *c, bool by_gradient) {
    table parameters = {0};
    node_walk w = {is_parameter, &parameters, by_gradient ? gradient_walk().follows : NULL, false, {0}, {0}};
    bool ok = true;
    for (size_t i = 0; ok && i < c->inputs.count; i++)
        ok = table_insert(&parameters, (const void *)&c->inputs.at[i].parameter, sizeof(node *), 0) != NULL;
    lock_acquire(LOCK_GRAPH);
    for (const control_body *b = c->bodies; b < c->bodies + control_body_count(c->kind); b++)
        ok = ok && node_walk_add(&w, b->results.at, b->results.count);
    bool *marked = ok ? memory_zeroed(w.entries.count + 1, sizeof(bool)) : NULL;
    while (marked && spread_once(d, c, &w, marked)) continue;
    lock_release(LOCK_GRAPH);
    ok = marked != NULL;
    memory_free(marked);
    node_walk_free(&w);
    table_free(&parameters);
    return ok;
}

control *control_new_like(const control *model) {
    control *c = control_new(model->kind);
    if (!c) return NULL;
    c->length = model->length;
    c->reverse = model->reverse;
    c->no_gradient = model->no_gradient;
    return c;
}
