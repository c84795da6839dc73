/* A profile as users see it: totals, a table, a drawing and a Chrome trace. */
#include "runtime/profile.h"

#include "base/settings.h"
#include "frontend/formats/file.h"
#include "frontend/tensor/call.h"
#include "runtime/device.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tarry/profile.h>

_Static_assert((int)TY_PHASE_TUNE == PHASE_TUNE && PHASE_TUNE + 1 == PHASE_COUNT, "the phases have one order");

static const char *const phase_names[PHASE_COUNT] = {"running", "tracing", "scheduling", "compiling", "tuning"};

typedef struct entry {
    ty_profile_entry totals;
    ty_backend backend;
} entry;

struct ty_profile {
    profile recorded;
    entry *entries;             /* once it has been read */
    work limits[BACKEND_COUNT]; /* once it has been shown */
};

void ty_label_push(const char *name) { node_set_label(label_within(node_label(), name, name ? strlen(name) : 0)); }
void ty_label_pop(void) { node_set_label(label_outer(node_label())); }

ty_status ty_backend_limits(ty_backend which, double *flops, double *bytes) {
    call c = call_begin("backend_limits");
    backend_limits limits = {0};
    ty_status status = device_open(which) ? device_limits(which, settings_threads(), &limits) : error_status();
    if (status == TY_OK && flops) *flops = limits.flops;
    if (status == TY_OK && bytes) *bytes = limits.bytes;
    return call_end(&c, status);
}

ty_profile *ty_profile_start(void) {
    call c = call_begin("profile_start");
    ty_profile *p = memory_zeroed(1, sizeof *p);
    if (p && !profile_start(&p->recorded)) {
        memory_free(p);
        p = NULL;
    }
    call_end(&c, p ? TY_OK : error_status());
    return p;
}

void ty_profile_stop(ty_profile *p) {
    if (p) profile_stop(&p->recorded);
}

void ty_profile_free(ty_profile *p) {
    if (!p) return;
    profile_free(&p->recorded);
    memory_free(p->entries);
    memory_free(p);
}

static int slowest_first(const void *a, const void *b) {
    double first = ((const entry *)a)->totals.seconds, second = ((const entry *)b)->totals.seconds;
    return (first < second) - (first > second);
}

static bool fill_entry(entry *e, const profile_row *row, arena *names) {
    text spelt = {0};
    label_fold_print(&spelt, &row->labels);
    e->backend = row->backend;
    e->totals = (ty_profile_entry){.name = row->name,
                                   .calls = row->calls,
                                   .seconds = (double)row->nanoseconds / 1e9,
                                   .flops = row->work.flops,
                                   .bytes = row->work.bytes,
                                   .label = spelt.failed ? NULL : arena_copy(names, spelt.bytes, spelt.length + 1, 1),
                                   .compile_seconds = (double)row->compile_nanoseconds / 1e9};
    text_free(&spelt);
    return e->totals.label != NULL;
}

static ty_status finish(ty_profile *p) {
    if (!p) return error_set(TY_ERROR_ARGUMENT, "the profile is NULL");
    if (p->entries) return TY_OK;
    profile_stop(&p->recorded);
    entry *entries = memory_zeroed(p->recorded.rows.count, sizeof *entries);
    bool ok = entries != NULL;
    for (size_t i = 0; ok && i < p->recorded.rows.count; i++)
        ok = fill_entry(&entries[i], &p->recorded.rows.at[i], &p->recorded.names);
    if (!ok) {
        memory_free(entries);
        return error_status();
    }
    qsort(entries, p->recorded.rows.count, sizeof *entries, slowest_first);
    p->entries = entries;
    return TY_OK;
}

static ty_status finish_with_limits(ty_profile *p) {
    TRY(finish(p));
    for (const entry *e = p->entries; e < p->entries + p->recorded.rows.count; e++) {
        backend_limits limits;
        TRY(device_limits(e->backend, p->recorded.threads, &limits));
        p->limits[e->backend] = (work){limits.flops, limits.bytes};
    }
    return TY_OK;
}

double ty_profile_seconds(ty_profile *p, ty_phase which) {
    ty_profile_stop(p);
    return p && (unsigned)which < PHASE_COUNT ? (double)p->recorded.nanoseconds[which] / 1e9 : 0;
}

size_t ty_profile_count(ty_profile *p) {
    ty_profile_stop(p);
    return p ? p->recorded.rows.count : 0;
}

const ty_profile_entry *ty_profile_at(ty_profile *p, size_t index) {
    if (index >= ty_profile_count(p)) return NULL;
    call c = call_begin("profile_at");
    return call_end(&c, finish(p)) == TY_OK ? &p->entries[index].totals : NULL;
}

static double ratio(double amount, double whole) { return whole > 0 ? amount / whole : 0; }

static void print_column(text *out, double value, int width, int decimals) {
    text number = {0};
    text_append_float(&number, value, 'f', decimals);
    if (!number.failed) text_printf(out, "%*s", width, number.bytes);
    out->failed |= number.failed;
    text_free(&number);
}

static void print_row(text *out, const ty_profile_entry *e, double total_seconds, work per_second) {
    print_column(out, 100 * ratio(e->seconds, total_seconds), 6, 1);
    print_column(out, e->seconds * 1e3, 11, 3);
    text_printf(out, " %8" PRId64, e->calls);
    print_column(out, ratio(e->seconds * 1e6, (double)e->calls), 11, 1);
    work_limit limit = work_limit_of((work){e->flops, e->bytes}, e->seconds, per_second);
    if (limit.name)
        text_printf(out, "%5d%% %-7s", limit.percent, limit.name);
    else
        text_printf(out, "%14s", "");
    if (e->compile_seconds > 0)
        print_column(out, e->compile_seconds * 1e3, 12, 1);
    else
        text_printf(out, "%12s", "");
    print_column(out, ratio(e->flops / 1e9, e->seconds), 9, 1);
    print_column(out, ratio(e->bytes / 1e9, e->seconds), 8, 1);
    text_printf(out, "  %s%s%s\n", e->name, *e->label ? "; in " : "", e->label);
}

static void print_phases(text *out, const profile *p) {
    bool any = false;
    for (phase which = PHASE_TRACE; which < PHASE_COUNT; which++) {
        if (p->nanoseconds[which] == 0) continue;
        text_printf(out, "%s%s ", any ? ", " : "outside the kernels: ", phase_names[which]);
        text_append_float(out, (double)p->nanoseconds[which] / 1e6, 'f', 1);
        text_printf(out, " ms");
        any = true;
    }
    if (any) text_printf(out, "\n");
}

static void print_limits(text *out, const ty_profile *p) {
    for (int which = 0; which < BACKEND_COUNT; which++) {
        if (p->limits[which].flops <= 0) continue;
        text_printf(out, "limits of %s: ", backends_name((ty_backend)which));
        text_append_float(out, p->limits[which].flops / 1e9, 'f', 1);
        text_printf(out, " GFLOP/s, ");
        text_append_float(out, p->limits[which].bytes / 1e9, 'f', 1);
        text_printf(out, " GB/s\n");
    }
}

static ty_status print_table(text *out, ty_profile *p) {
    TRY(finish_with_limits(p));
    const entry *end = p->entries + p->recorded.rows.count;
    ty_profile_entry total = {.name = "total", .label = ""};
    for (const entry *e = p->entries; e < end; e++) {
        total.calls += e->totals.calls;
        total.seconds += e->totals.seconds;
        total.flops += e->totals.flops;
        total.bytes += e->totals.bytes;
    }
    print_limits(out, p);
    print_phases(out, &p->recorded);
    text_printf(out, "%6s%11s%9s%11s%14s%12s%9s%8s  kernel\n", "%", "ms", "calls", "us/call", "of the limit",
                "compile ms", "GFLOP/s", "GB/s");
    for (const entry *e = p->entries; e < end; e++) print_row(out, &e->totals, total.seconds, p->limits[e->backend]);
    print_row(out, &total, total.seconds, p->entries < end ? p->limits[p->entries->backend] : (work){0});
    return out->failed ? error_status() : TY_OK;
}

static ty_status print_drawing(text *out, ty_profile *p) {
    TRY(finish_with_limits(p));
    diagram_print_opening(out);
    for (size_t i = 0; i < p->recorded.plans.count; i++) {
        const profile_plan *ran = &p->recorded.plans.at[i];
        diagram_print(out, &ran->diagram, i,
                      &(diagram_scale){p->recorded.nanoseconds[PHASE_RUN], p->limits[ran->backend]});
    }
    diagram_print_closing(out);
    return out->failed ? error_status() : TY_OK;
}

ty_status ty_profile_draw(ty_profile *p, char *destination, size_t capacity, size_t *length) {
    call c = call_begin("profile_draw");
    text out = {0};
    return call_text(&c, print_drawing(&out, p), &out, destination, capacity, length);
}

ty_status ty_profile_format(ty_profile *p, char *destination, size_t capacity, size_t *length) {
    call c = call_begin("profile_format");
    text out = {0};
    return call_text(&c, print_table(&out, p), &out, destination, capacity, length);
}

ty_status ty_profile_print(ty_profile *p) {
    call c = call_begin("profile_print");
    text out = {0};
    ty_status status = print_table(&out, p);
    if (status == TY_OK) status = file_write(stdout, out.bytes, out.length);
    text_free(&out);
    return call_end(&c, status);
}

static void print_member(text *out, const char *before, double value) {
    text_printf(out, "%s", before);
    text_append_float(out, value, 'f', 3);
}

static void print_launch(text *out, const ty_profile *p, const profile_event *event) {
    const profile_row *row = &p->recorded.rows.at[event->row];
    double nanoseconds = (double)event->nanoseconds;
    text_printf(out, ",\"args\":{\"kernel\":\"%s\"", row->name);
    print_member(out, ",\"GFLOP/s\":", ratio(event->work.flops, nanoseconds));
    print_member(out, ",\"GB/s\":", ratio(event->work.bytes, nanoseconds));
    print_member(out, ",\"compile ms\":", (double)row->compile_nanoseconds / 1e6);
    work_limit limit = work_limit_of(event->work, nanoseconds / 1e9, p->limits[row->backend]);
    if (limit.name) text_printf(out, ",\"%% of the %s limit\":%d", limit.name, limit.percent);
    text_printf(out, "}");
}

/* A complete event of the Trace Event Format, whose times are in microseconds. */
static void print_event(text *out, const ty_profile *p, const profile_event *event) {
    const char *name = p->recorded.rows.at[event->row].name;
    text_printf(out, "%s\n{\"name\":\"%s\",\"cat\":\"running\",\"ph\":\"X\",\"pid\":1,\"tid\":%d",
                event == p->recorded.events.at ? "" : ",", *label_text(event->label) ? label_text(event->label) : name,
                event->thread);
    print_member(out, ",\"ts\":", (double)(event->start - p->recorded.start) / 1e3);
    print_member(out, ",\"dur\":", (double)event->nanoseconds / 1e3);
    print_launch(out, p, event);
    text_printf(out, "}");
}

static ty_status write_trace(FILE *stream, const void *context) {
    const profile *p = &((const ty_profile *)context)->recorded;
    text out = {0};
    ty_status status = TY_OK;
    text_printf(&out, "{\"otherData\":{\"dropped\":%" PRId64 "},\"traceEvents\":[", p->dropped_events);
    for (size_t i = 0; status == TY_OK && i <= p->events.count; i++) {
        if (i < p->events.count)
            print_event(&out, context, &p->events.at[i]);
        else
            text_printf(&out, "\n]}\n");
        status = out.failed ? error_status() : file_write(stream, out.bytes, out.length);
        out.length = 0;
    }
    text_free(&out);
    return status;
}

ty_status ty_profile_save(ty_profile *p, const char *path) {
    call c = call_begin("profile_save");
    ty_status status = path ? finish_with_limits(p) : error_set(TY_ERROR_ARGUMENT, "the path is NULL");
    if (status == TY_OK && file_replace(path, write_trace, p) != TY_OK) status = file_blame(path);
    return call_end(&c, status);
}
