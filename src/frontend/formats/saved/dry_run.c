#include "frontend/formats/saved/dry_run.h"

#include "base/settings.h"

#include <tarry/tensor.h>

static ty_status verify_body(ty_tensor *const *in, ty_tensor **out, void *user) {
    return saved_graph_build(user, in, out, true);
}

static ty_tensor *stand_in(const ty_tensor_info *info) {
    return tensor_new_handle(node_input(0, &info->shape, info->dtype, info->number ? TY_BACKEND_ANY : TY_BACKEND_LLVM));
}

static bool add_dynamic_axes(arena *a, function_spec *r, const saved_graph *b) {
    for (size_t i = 0; i < b->counts[TY_ROLE_INPUT]; i++) {
        const saved_graph_tensor *t = &b->tensors[TY_ROLE_INPUT][i];
        for (int j = 0; j < t->info.shape.rank; j++) {
            dynamic_axis added = {.input = i, .axis = j, .slot = (int32_t)t->axes[j], .max = t->info.shape.at[j]};
            if (added.slot >= 0 && !LIST_PUSH_IN(a, &r->dynamic_axes, added)) return false;
        }
    }
    return true;
}

ty_status dry_run_trace(dry_run *d, saved_graph *b) {
    size_t count = saved_graph_leaf_count(b);
    function_spec r = {verify_body, b, count, b->counts[TY_ROLE_OUTPUT], .name_count = (int32_t)b->axis_count};
    r.memory_budget = b->memory_budget;
    r.trains = saved_graph_trains(b);
    r.stand_in_count = count - b->counts[TY_ROLE_INPUT];
    arena a = {0};
    ty_tensor **leaves = ARENA_NEW(&a, ty_tensor *, count);
    bool ok = leaves && add_dynamic_axes(&a, &r, b);
    for (size_t i = 0; ok && i < count; i++) {
        leaves[i] = stand_in(&saved_graph_leaf(b, i)->info);
        ok = leaves[i] != NULL;
    }
    d->saved_graph = b;
    d->compiled_trace = ok ? compiled_trace_unplanned(&r, leaves, &d->snapshot) : NULL;
    for (size_t i = 0; leaves && i < count; i++) ty_release(leaves[i]);
    arena_free(&a);
    if (!d->compiled_trace) return error_status();
    if (!b->described) b->described = saved_graph_describe_outputs(b, d->compiled_trace->results.at);
    return b->described ? TY_OK : error_status();
}

ty_status dry_run_classify(dry_run *d, saved_graph *b) {
    TRY(dry_run_trace(d, b));
    arena *a = &d->snapshot.arena;
    if (!size_classes_find(a, &d->snapshot.graph, (int32_t)b->axis_count, &d->classes)) return error_status();
    d->plans = ARENA_NEW(a, plan, d->classes.list.count);
    return d->plans ? TY_OK : error_status();
}

ty_status dry_run_plan(dry_run *d, size_t class_number, bool packs) {
    graph narrowed = {0};
    const graph *g = size_class_graph(&d->classes, class_number, &d->snapshot.graph, &narrowed);
    plan_options options = {.fuse = settings_fuse(), .sums_rows = true, .packs = packs};
    ty_status status = g ? plan_build(g, options, &d->plans[class_number]) : error_status();
    graph_free(&narrowed);
    return status;
}

void dry_run_free(dry_run *d) {
    for (size_t i = 0; d->plans && i < d->classes.list.count; i++) plan_free(&d->plans[i]);
    snapshot_free(&d->snapshot);
    compiled_trace_release(d->compiled_trace);
}

ty_status dry_run_verify(saved_graph *b) {
    dry_run d = {0};
    ty_status status = dry_run_trace(&d, b);
    dry_run_free(&d);
    return status;
}
