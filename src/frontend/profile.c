/* A profile as users see it: totals, a table and a Chrome trace. */
#include "runtime/profile.h"

#include "frontend/formats/file.h"
#include "frontend/tensor/call.h"

#include <inttypes.h>
#include <stdlib.h>
#include <tarry/profile.h>

struct ty_profile {
    profile recorded;
    ty_profile_entry *entries; /* once it has been read */
};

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
    double first = ((const ty_profile_entry *)a)->seconds, second = ((const ty_profile_entry *)b)->seconds;
    return (first < second) - (first > second);
}

static ty_status finish(ty_profile *p) {
    if (!p) return error_set(TY_ERROR_ARGUMENT, "the profile is NULL");
    if (p->entries) return TY_OK;
    profile_stop(&p->recorded);
    p->entries = memory_zeroed(p->recorded.rows.count, sizeof *p->entries);
    if (!p->entries) return error_status();
    for (size_t i = 0; i < p->recorded.rows.count; i++) {
        const profile_row *row = &p->recorded.rows.at[i];
        p->entries[i] =
            (ty_profile_entry){row->name, row->calls, (double)row->nanoseconds / 1e9, row->work.flops, row->work.bytes};
    }
    qsort(p->entries, p->recorded.rows.count, sizeof *p->entries, slowest_first);
    return TY_OK;
}

size_t ty_profile_count(ty_profile *p) {
    ty_profile_stop(p);
    return p ? p->recorded.rows.count : 0;
}

const ty_profile_entry *ty_profile_at(ty_profile *p, size_t index) {
    if (index >= ty_profile_count(p)) return NULL;
    call c = call_begin("profile_at");
    return call_end(&c, finish(p)) == TY_OK ? &p->entries[index] : NULL;
}

static double ratio(double amount, double whole) { return whole > 0 ? amount / whole : 0; }

static void print_column(text *out, double value, int width, int decimals) {
    text number = {0};
    text_append_float(&number, value, 'f', decimals);
    if (!number.failed) text_printf(out, "%*s", width, number.bytes);
    out->failed |= number.failed;
    text_free(&number);
}

static void print_row(text *out, const ty_profile_entry *e, double total_seconds) {
    print_column(out, 100 * ratio(e->seconds, total_seconds), 6, 1);
    print_column(out, e->seconds * 1e3, 11, 3);
    text_printf(out, " %8" PRId64, e->calls);
    print_column(out, ratio(e->seconds * 1e6, (double)e->calls), 11, 1);
    print_column(out, ratio(e->flops / 1e9, e->seconds), 9, 1);
    print_column(out, ratio(e->bytes / 1e9, e->seconds), 8, 1);
    text_printf(out, "  %s\n", e->name);
}

static ty_status print_table(text *out, ty_profile *p) {
    TRY(finish(p));
    ty_profile_entry total = {.name = "total"};
    for (const ty_profile_entry *e = p->entries; e < p->entries + p->recorded.rows.count; e++) {
        total.calls += e->calls;
        total.seconds += e->seconds;
        total.flops += e->flops;
        total.bytes += e->bytes;
    }
    text_printf(out, "%6s%11s%9s%11s%9s%8s  kernel\n", "%", "ms", "calls", "us/call", "GFLOP/s", "GB/s");
    for (size_t i = 0; i < p->recorded.rows.count; i++) print_row(out, &p->entries[i], total.seconds);
    print_row(out, &total, total.seconds);
    return out->failed ? error_status() : TY_OK;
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

/* A complete event of the Trace Event Format, whose times are in microseconds. */
static void print_event(text *out, const profile *p, const profile_event *event) {
    double nanoseconds = (double)event->nanoseconds;
    text_printf(out, "%s\n{\"name\":\"%s\",\"ph\":\"X\",\"pid\":1,\"tid\":%d", event == p->events.at ? "" : ",",
                p->rows.at[event->row].name, event->thread);
    print_member(out, ",\"ts\":", (double)(event->start - p->start) / 1e3);
    print_member(out, ",\"dur\":", nanoseconds / 1e3);
    print_member(out, ",\"args\":{\"GFLOP/s\":", ratio(event->work.flops, nanoseconds));
    print_member(out, ",\"GB/s\":", ratio(event->work.bytes, nanoseconds));
    text_printf(out, "}}");
}

static ty_status write_trace(FILE *stream, const void *context) {
    const profile *p = context;
    text out = {0};
    ty_status status = TY_OK;
    text_printf(&out, "{\"otherData\":{\"dropped\":%" PRId64 "},\"traceEvents\":[", p->dropped_events);
    for (size_t i = 0; status == TY_OK && i <= p->events.count; i++) {
        if (i < p->events.count)
            print_event(&out, p, &p->events.at[i]);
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
    ty_status status = path ? finish(p) : error_set(TY_ERROR_ARGUMENT, "the path is NULL");
    if (status == TY_OK && file_replace(path, write_trace, &p->recorded) != TY_OK) status = file_blame(path);
    return call_end(&c, status);
}
