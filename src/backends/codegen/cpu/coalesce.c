/* Strides are compared as IR values, which are equal where they are the same constant or the same formula. */
#include "backends/codegen/cpu/coalesce.h"

/* With more, nothing is coalesced. */
#define MAX_VIEWS 16

typedef struct accesses {
    axis_set candidates; /* the axes whose positions are used in addresses alone, and never as values */
    int count;
    view views[MAX_VIEWS];
} accesses;

static void add_view(accesses *all, view v) {
    if (all->count < MAX_VIEWS)
        all->views[all->count++] = v;
    else
        all->candidates = 0;
}

static void add_access(accesses *all, const analysis *s, const point *p, const kernel_access *access, axis_set axes) {
    stride_sets address = analysis_access(s, access);
    if (address.varies != address.linear) all->candidates = 0;
    if (all->candidates) add_view(all, point_view(p, access, axes));
}

static void find_accesses(accesses *all, const analysis *s, const point *p, value_id root, axis_set axes) {
    const kernel_stage *stage = s->stage;
    analysis_mark(s, root);
    for (value_id id = 0; id < stage->value_count; id++) {
        const kernel_value *v = &stage->values[id];
        if (!s->marks[id] || id == s->fold) continue;
        if (v->kind == VALUE_LOAD) add_access(all, s, p, &v->access, axes);
        for (int i = 0; v->kind == VALUE_OP && i < op_table[v->op].arity; i++)
            all->candidates &= ~s->values[v->operands[i]].linear;
    }
    if (root != STORES) all->candidates &= ~s->values[root].linear;
    for (int i = 0; root == STORES && i < stage->store_count; i++) {
        all->candidates &= ~s->values[stage->stores[i].value].linear;
        add_access(all, s, p, &stage->stores[i].access, axes);
    }
    for (int i = 0; i < p->substitute_count; i++)
        if (p->substitutes[i].memory) add_view(all, *p->substitutes[i].memory);
}

static bool step_as_one(ir_function *f, const accesses *all, const region *r, int slower, int faster) {
    for (const view *v = all->views; v < all->views + all->count; v++) {
        ir_value run = v->strides[faster] ? ir_mul(f, v->strides[faster], r->count[faster]) : ir_int(f, 0);
        if (run != (v->strides[slower] ? v->strides[slower] : ir_int(f, 0))) return false;
    }
    return true;
}

void coalesce_axes(analysis *s, point *p, region *r, axis_list *axes, value_id root, const view *into) {
    if (axes->count < 2) return;
    accesses all = {.candidates = axes_set(axes)};
    find_accesses(&all, s, p, root, all.candidates);
    if (into) add_view(&all, *into);
    if (into && into->panels) add_view(&all, into->panels->columns);
    for (int i = axes->count - 2; i >= 0; i--) {
        int slower = axes->at[i], faster = axes->at[i + 1];
        axis_set both = axis_bit(slower) | axis_bit(faster);
        if (both & ~all.candidates || !step_as_one(p->f, &all, r, slower, faster)) continue;
        p->positions[slower] = r->first[slower];
        r->count[faster] = ir_mul(p->f, r->count[faster], r->count[slower]);
        s->size[faster] = analysis_size(s, both);
        s->bound[faster] = analysis_bound(s, both);
        axes->count--;
        for (int j = i; j < axes->count; j++) axes->at[j] = axes->at[j + 1];
    }
}
