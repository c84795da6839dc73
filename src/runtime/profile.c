#include "runtime/profile.h"

#include "base/lock.h"
#include "base/machine.h"
#include "base/settings.h"

#include <string.h>

static _Atomic(profile *) recording;

bool profile_start(profile *p) {
    p->start = machine_nanoseconds();
    p->threads = settings_threads();
    return atomic_compare_exchange_strong(&recording, &(profile *){NULL}, p) ||
           error_false(TY_ERROR_STATE, "another profile is recording; stop it first");
}

void profile_stop(const profile *p) {
    lock_acquire(LOCK_PROFILE);
    if (recording == p) recording = NULL;
    lock_release(LOCK_PROFILE);
}

void profile_free(profile *p) {
    profile_stop(p);
    table_free(&p->row_of);
    arena_free(&p->names);
    LIST_FREE(&p->rows);
    LIST_FREE(&p->events);
    for (size_t i = 0; i < p->plans.count; i++) diagram_free(&p->plans.at[i].diagram);
    LIST_FREE(&p->plans);
}

bool profile_is_wanted(void) { return recording || settings_debug(DEBUG_TIME); }

static int32_t thread_number(void) {
    static _Atomic int32_t last;
    static _Thread_local int32_t own;
    if (!own) own = ++last;
    return own;
}

static int32_t add_row(profile *into, const timed_step *t) {
    text name = {0};
    if (t->step->kind == STEP_COPY)
        text_printf(&name, "copy");
    else
        work_print_name(&name, t->plan, t->step, t->slots);
    profile_row row = {.name = name.failed ? NULL : arena_copy(&into->names, name.bytes, name.length + 1, 1),
                       .labels = label_fold_of(t->step->label),
                       .backend = t->backend,
                       .compile_nanoseconds = t->compile_nanoseconds};
    text_free(&name);
    return row.name && LIST_PUSH(&into->rows, row) ? (int32_t)into->rows.count - 1 : -1;
}

/* -1 if there is no room for another. */
static int32_t row_for(profile *into, const timed_step *t) {
    const uint64_t key[] = {work_kind(t->plan, t->step), t->backend};
    bool full = into->rows.count == PROFILE_MAX_ROWS;
    int64_t *row = full ? table_find(&into->row_of, key, sizeof key) : table_insert(&into->row_of, key, sizeof key, -1);
    if (row && *row < 0 && !full) *row = add_row(into, t);
    return row ? (int32_t)*row : -1;
}

static void add_work(work *total, work more) {
    total->flops += more.flops;
    total->bytes += more.bytes;
}

static void add_to_row(profile_row *row, const profile_event *event) {
    label_fold own = label_fold_of(event->label);
    label_fold_join(&row->labels, &own);
    row->calls++;
    row->nanoseconds += event->nanoseconds;
    add_work(&row->work, event->work);
}

static profile_plan *plan_for(profile *into, const timed_step *t) {
    for (size_t i = into->plans.count; i-- > 0;)
        if (into->plans.at[i].serial == t->serial) return &into->plans.at[i];
    profile_plan blank = {.serial = t->serial, .backend = t->backend};
    if (into->plans.count == PROFILE_MAX_PLANS || !LIST_PUSH(&into->plans, blank)) return NULL;
    profile_plan *added = &into->plans.at[into->plans.count - 1];
    if (diagram_begin(&added->diagram, t->plan))
        added->boxes = ARENA_NEW(&added->diagram.arena, int32_t, t->plan->steps.count);
    return added;
}

static void add_to_diagram(profile *into, const timed_step *t, const profile_event *event) {
    profile_plan *own = plan_for(into, t);
    if (!own || !own->boxes) return;
    int32_t *number = &own->boxes[t->step - t->plan->steps.at];
    if (*number == 0) {
        text title = {0};
        work_print_name(&title, t->plan, t->step, t->slots);
        *number = diagram_add_step(&own->diagram, &title, t->plan, t->step) + 1;
        text_free(&title);
    }
    if (*number == 0) return;
    diagram_box *box = &own->diagram.boxes.at[*number - 1];
    box->nanoseconds += event->nanoseconds;
    box->compile_nanoseconds = t->compile_nanoseconds;
    add_work(&box->work, event->work);
}

static void add_event(profile *into, profile_event event) {
    into->nanoseconds[PHASE_RUN] += event.nanoseconds;
    if (event.row < 0 || into->events.count == PROFILE_MAX_EVENTS || !LIST_PUSH(&into->events, event))
        into->dropped_events++;
}

static void report(const plan *p, const step *s, const int64_t *slots, const profile_event *event) {
    double nanoseconds = event->nanoseconds > 0 ? (double)event->nanoseconds : 1;
    text line = {0};
    text_printf(&line, "time %s %d: ", step_name(s->kind), s->number);
    text_append_float(&line, nanoseconds / 1e3, 'f', 1);
    text_printf(&line, " us, ");
    text_append_float(&line, event->work.flops / nanoseconds, 'f', 1);
    text_printf(&line, " GFLOP/s, ");
    text_append_float(&line, event->work.bytes / nanoseconds, 'f', 1);
    text_printf(&line, " GB/s; ");
    work_print_name(&line, p, s, slots);
    if (*label_text(s->label)) text_printf(&line, "; in %s", label_text(s->label));
    text_printf(&line, "\n");
    text_report(&line);
}

void profile_note(const timed_step *t) {
    profile_event event = {.row = -1, .start = t->start, .nanoseconds = machine_nanoseconds() - t->start};
    event.thread = thread_number();
    event.label = t->step->label;
    event.work = work_of(t->plan, t->step, t->slots);
    if (settings_debug(DEBUG_TIME)) report(t->plan, t->step, t->slots, &event);
    lock_acquire(LOCK_PROFILE);
    profile *into = recording;
    if (into) {
        event.row = row_for(into, t);
        if (event.row >= 0) add_to_row(&into->rows.at[event.row], &event);
        add_to_diagram(into, t, &event);
        add_event(into, event);
    }
    lock_release(LOCK_PROFILE);
}

void profile_note_phase(phase which, int64_t start) {
    if (!recording) return;
    int64_t end = machine_nanoseconds();
    lock_acquire(LOCK_PROFILE);
    profile *into = recording;
    if (into && start >= into->start) into->nanoseconds[which] += end - start;
    lock_release(LOCK_PROFILE);
}
