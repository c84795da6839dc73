/* The order of the scheduler's passes, and the printer of what they decide. */
#include "base/settings.h"
#include "schedule/rewrite.h"
#include "schedule/verify.h"

static void print_stage(text *out, const schedule *s, const stage *printed) {
    static const char *const homes[] = {"registers", "scratch", "memory"};
    for (size_t i = 0; i < printed->roots.count; i++) {
        vertex_id id = printed->roots.at[i];
        const vertex *v = graph_vertex(s->graph, id);
        text_printf(out, "    %s v%d = %s[%s] %s, in %s: %s\n", i ? "     " : "stage", id, dtype_name(v->dtype),
                    extent_name(v->count).text, op_table[v->op].name, homes[s->fates[id].home], s->fates[id].cut);
    }
}

static void print_schedule(text *out, const schedule *s, const plan *p) {
    text_printf(out, "schedule\n");
    const int32_t *next_unit = s->order.at;
    for (size_t i = 0; i < p->steps.count; i++) {
        const step *printed = &p->steps.at[i];
        if (printed->kind == STEP_COPY) {
            text_printf(out, "  copy %s bytes: the old value is still needed\n", extent_name(printed->bytes).text);
            continue;
        }
        const unit *u = &s->units.at[*next_unit++];
        text_printf(out, "  %s %d reads", step_name(printed->kind), printed->number);
        for (size_t j = 0; j < u->reads.count; j++) text_printf(out, " v%d", u->reads.at[j]);
        if (u->stages.count > 1) text_printf(out, ", in %s rows", extent_name(u->rows).text);
        if (printed->part != EACH_RUN) text_printf(out, ", once");
        text_printf(out, "\n");
        for (size_t j = 0; j < u->stages.count; j++) print_stage(out, s, &s->stages.at[u->stages.at[j]]);
    }
    for (size_t i = 0; i < p->kernels.count; i++) text_printf(out, "%zu: %s", i, p->kernels.at[i].text);
}

static bool run_pass(schedule *s, bool (*pass)(schedule *s), const char *name) {
    return pass(s) && (!settings_verify() || verify_schedule(s, name));
}

static bool cut_and_fuse(schedule *s) {
    return run_pass(s, schedule_cut, "cutting") && run_pass(s, schedule_find_once, "finding what runs once") &&
           run_pass(s, schedule_fuse_stages, "fusing stages") && run_pass(s, schedule_fuse_rows, "fusing rows") &&
           run_pass(s, schedule_find_homes, "finding homes");
}

/* A cut is cheap while it stays in registers or scratch, and only fusion tells whether it does. So where recomputable
 * ones end up in memory, the passes run once more without them. */
static bool recompute_wide_values(schedule *s) {
    bool *recomputed = ARENA_NEW(&s->arena, bool, s->graph->vertices.count), any = false;
    if (!recomputed) return false;
    for (size_t id = 0; id < s->graph->vertices.count; id++)
        any |= recomputed[id] = s->fates[id].recomputable && s->fates[id].home == HOME_MEMORY;
    if (!any || !s->options.fuse) return true;
    *s = (schedule){.arena = s->arena, .graph = s->graph, .options = s->options, .recomputed = recomputed};
    return cut_and_fuse(s);
}

static ty_status schedule_graph(const graph *g, plan_options options, plan *p) {
    text report = {0};
    if (settings_debug(DEBUG_GRAPH)) graph_print(&report, g);
    schedule s = {.graph = g, .options = options};
    bool ok = cut_and_fuse(&s) && recompute_wide_values(&s) && run_pass(&s, schedule_order, "ordering") &&
              schedule_emit(&s, p) && schedule_find_parts(&s, p) && (!settings_verify() || verify_plan(p, "emitting"));
    ty_status status = ok ? TY_OK : error_status();
    if (ok && settings_debug(DEBUG_SCHEDULE)) print_schedule(&report, &s, p);
    if (report.bytes) text_report(&report);
    arena_free(&s.arena);
    return status;
}

ty_status plan_build(const graph *g, plan_options options, plan *p) {
    if (settings_verify() && !verify_graph(g, "the snapshot")) return error_status();
    graph rewritten = {0};
    g = graph_rewrite(g, options, &rewritten);
    bool ok = g && (g != &rewritten || !settings_verify() || verify_graph(g, "rewriting"));
    ty_status status = ok ? schedule_graph(g, options, p) : error_status();
    graph_free(&rewritten);
    return status;
}
