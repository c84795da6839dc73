#include "runtime/profile.h"

#include "base/lock.h"
#include "base/machine.h"
#include "base/settings.h"

#include <string.h>

static _Atomic(profile *) recording;

bool profile_start(profile *p) {
    p->start = machine_nanoseconds();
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
}

bool profile_is_wanted(void) { return recording || settings_debug(DEBUG_TIME); }

static int32_t thread_number(void) {
    static _Atomic int32_t last;
    static _Thread_local int32_t own;
    if (!own) own = ++last;
    return own;
}

static int32_t add_row(profile *into, const plan *p, const step *s, const int64_t *slots) {
    text name = {0};
    if (s->kind == STEP_COPY)
        text_printf(&name, "copy");
    else
        work_print_name(&name, p, s, slots);
    profile_row row = {.name = name.failed ? NULL : arena_copy(&into->names, name.bytes, name.length + 1, 1)};
    text_free(&name);
    return row.name && LIST_PUSH(&into->rows, row) ? (int32_t)into->rows.count - 1 : -1;
}

/* -1 if there is no room for another. */
static int32_t row_for(profile *into, const plan *p, const step *s, const int64_t *slots) {
    const plan_kernel *k = s->kind == STEP_KERNEL ? &p->kernels.at[s->number] : NULL;
    bool reads_size = s->kind == STEP_HOST_CHECK && p->host_checks.at[s->number].host_check.slot >= 0;
    const uint64_t key[] = {s->kind, k ? hash_bytes(k->text, k->text_length, 0) : reads_size};
    bool full = into->rows.count == PROFILE_MAX_ROWS;
    int64_t *row = full ? table_find(&into->row_of, key, sizeof key) : table_insert(&into->row_of, key, sizeof key, -1);
    if (row && *row < 0 && !full) *row = add_row(into, p, s, slots);
    return row ? (int32_t)*row : -1;
}

static void add_event(profile *into, profile_event event) {
    if (event.row >= 0) {
        profile_row *row = &into->rows.at[event.row];
        row->calls++;
        row->nanoseconds += event.nanoseconds;
        row->work.flops += event.work.flops;
        row->work.bytes += event.work.bytes;
    }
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
    text_printf(&line, "\n");
    text_report(&line);
}

void profile_note(const plan *p, const step *s, const int64_t *slots, int64_t start, int64_t end) {
    profile_event event = {-1, thread_number(), start, end - start, work_of(p, s, slots)};
    if (settings_debug(DEBUG_TIME)) report(p, s, slots, &event);
    lock_acquire(LOCK_PROFILE);
    profile *into = recording;
    if (into) {
        event.row = row_for(into, p, s, slots);
        add_event(into, event);
    }
    lock_release(LOCK_PROFILE);
}
