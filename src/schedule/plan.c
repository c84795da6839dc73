/* The scheduler's pipeline, and the layout of a plan's arena. */
#include "base/settings.h"
#include "schedule/rewrite.h"
#include "schedule/verify.h"

#include <string.h>

const char *step_name(step_kind kind) {
    static const char *const names[] = {"kernel", "copy", "host-check", "exchange", "await"};
    return names[kind];
}

int32_t step_place_count(const plan *p, const step *s) {
    if (s->kind == STEP_KERNEL) return p->kernels.at[s->number].kernel->argument_count;
    return s->kind == STEP_COPY ? 2 : s->kind != STEP_AWAIT;
}

bool step_writes(const plan *p, const step *s, int32_t place_number) {
    if (s->kind == STEP_KERNEL) return p->kernels.at[s->number].kernel->arguments[place_number].written;
    return s->kind != STEP_HOST_CHECK && place_number == 0;
}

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

void plan_free(plan *p) {
    arena_free(&p->arena);
    *p = (plan){0};
}

typedef struct block {
    size_t start, end;
    int32_t last;
} block;

/* Storages come in order of first use. Each takes the tightest gap among the blocks that are still in use. */
bool plan_lay_out(const plan *p, const int64_t *slots, size_t *offsets, size_t *arena_bytes) {
    LIST(block) blocks = {0};
    *arena_bytes = 0;
    for (size_t i = 0; i < p->storages.count; i++) {
        const storage *placed = &p->storages.at[i];
        if (placed->kind != STORAGE_ARENA) continue;
        size_t bytes = ((size_t)sym_evaluate(placed->bytes, slots) + PLAN_ALIGNMENT - 1) & -(size_t)PLAN_ALIGNMENT;
        size_t kept = 0, end = 0, best = SIZE_MAX, best_gap = SIZE_MAX;
        for (size_t j = 0; j < blocks.count; j++) {
            if (blocks.at[j].last < placed->first) continue;
            size_t gap = blocks.at[j].start - end;
            if (gap >= bytes && gap < best_gap) {
                best = kept;
                best_gap = gap;
            }
            end = blocks.at[j].end;
            blocks.at[kept++] = blocks.at[j];
        }
        blocks.count = kept;
        if (best == SIZE_MAX) best = kept;
        offsets[i] = best ? blocks.at[best - 1].end : 0;
        bool fits = offsets[i] + bytes <= (size_t)SYM_LIMIT ||
                    error_false(TY_ERROR_MEMORY, "out of memory: the intermediate results need more than 2^60 bytes");
        if (!fits || !LIST_RESERVE(&blocks, kept + 1)) {
            LIST_FREE(&blocks);
            return false;
        }
        memmove(blocks.at + best + 1, blocks.at + best, (blocks.count++ - best) * sizeof(block));
        blocks.at[best] = (block){offsets[i], offsets[i] + bytes, placed->last};
        if (offsets[i] + bytes > *arena_bytes) *arena_bytes = offsets[i] + bytes;
    }
    LIST_FREE(&blocks);
    return true;
}
