/* What a plan's steps touch, and the layout of its arena. */
#include "schedule/plan.h"

#include "base/integers.h"

#include <string.h>

const char *step_name(step_kind kind) {
    static const char *const names[] = {"kernel", "copy", "host-check", "exchange", "await", "guard",
                                        "if",     "else", "while",      "end",      "scan",  "next"};
    return names[kind];
}

int32_t step_place_count(const plan *p, const step *s) {
    if (s->kind == STEP_KERNEL) return p->kernels.at[s->number].kernel->argument_count;
    if (s->kind == STEP_COPY) return 2;
    return s->kind == STEP_HOST_CHECK || s->kind == STEP_EXCHANGE || s->kind == STEP_IF || s->kind == STEP_WHILE;
}

bool step_writes(const plan *p, const step *s, int32_t place_number) {
    if (s->kind == STEP_KERNEL) return p->kernels.at[s->number].kernel->arguments[place_number].written;
    return (s->kind == STEP_COPY || s->kind == STEP_EXCHANGE) && place_number == 0;
}

void plan_free(plan *p) {
    arena_free(&p->arena);
    *p = (plan){0};
}

typedef struct interval {
    size_t start, end;
    int32_t last;
} interval;

/* Storages come in order of first use. Each takes the tightest gap between those that are still live (best fit). */
bool plan_lay_out(const plan *p, const int64_t *slots, size_t *offsets, size_t *arena_bytes) {
    LIST(interval) intervals = {0};
    *arena_bytes = 0;
    for (size_t i = 0; i < p->storages.count; i++) {
        const storage *placed = &p->storages.at[i];
        if (placed->kind != STORAGE_ARENA) continue;
        /* In a body, a size may be negative where a guard will fail, or where the body will not run. */
        size_t bytes = (size_t)greater(slots ? sym_evaluate(placed->bytes, slots) : sym_high(placed->bytes), 0);
        bytes = (bytes + PLAN_ALIGNMENT - 1) & -(size_t)PLAN_ALIGNMENT;
        size_t kept = 0, end = 0, best = SIZE_MAX, best_gap = SIZE_MAX;
        for (size_t j = 0; j < intervals.count; j++) {
            if (intervals.at[j].last < placed->first) continue;
            size_t gap = intervals.at[j].start - end;
            if (gap >= bytes && gap < best_gap) {
                best = kept;
                best_gap = gap;
            }
            end = intervals.at[j].end;
            intervals.at[kept++] = intervals.at[j];
        }
        intervals.count = kept;
        if (best == SIZE_MAX) best = kept;
        offsets[i] = best ? intervals.at[best - 1].end : 0;
        bool fits = offsets[i] + bytes <= (size_t)SYM_LIMIT ||
                    error_false(TY_ERROR_MEMORY, "out of memory: the intermediate results need more than 2^60 bytes");
        if (!fits || !LIST_RESERVE(&intervals, kept + 1)) {
            LIST_FREE(&intervals);
            return false;
        }
        memmove(intervals.at + best + 1, intervals.at + best, (intervals.count++ - best) * sizeof(interval));
        intervals.at[best] = (interval){offsets[i], offsets[i] + bytes, placed->last};
        if (offsets[i] + bytes > *arena_bytes) *arena_bytes = offsets[i] + bytes;
    }
    LIST_FREE(&intervals);
    return true;
}
