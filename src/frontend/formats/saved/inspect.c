/* A function's signature and plan, for people. The plan is that of the widest size class, and its work and memory
 * are those at the bounds. */
#include "frontend/formats/saved/display.h"

#include "frontend/formats/saved/dry_run.h"
#include "schedule/work.h"

#include <inttypes.h>
#include <string.h>

static void print_bytes(text *out, double bytes) {
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
    size_t unit = 0;
    for (; bytes >= 1000 && unit + 1 < COUNT_OF(units); unit++) bytes /= 1000;
    text_append_float(out, bytes, 'f', unit ? 1 : 0);
    text_printf(out, " %s", units[unit]);
}

static void print_tensors(text *out, const saved_graph *b, ty_role role, const char *heading) {
    text_printf(out, "%s: %zu\n", heading, b->counts[role]);
    for (const saved_graph_tensor *t = b->tensors[role]; t < b->tensors[role] + b->counts[role]; t++) {
        text_printf(out, "  ");
        display_name(out, t->info.name);
        text_printf(out, ": ");
        display_type(out, &t->info);
        text_printf(out, "%s%s\n", t->info.number ? ", a number" : "", t->info.written ? ", written" : "");
    }
}

static plan *widest_plan(const dry_run *d) { return &d->plans[d->classes.list.count - 1]; }

/* The axes' names, made safe to show; or NULL. */
static const char **shown_names(const saved_graph *b, arena *a) {
    const char **names = ARENA_NEW(a, const char *, b->axis_count);
    for (size_t i = 0; names && i < b->axis_count; i++) {
        text name = {0};
        text_append(&name, "", 0);
        display_name(&name, b->axis_names[i]);
        names[i] = name.failed ? NULL : arena_copy(a, name.bytes, name.length + 1, 1);
        text_free(&name);
        if (!names[i]) return NULL;
    }
    return names;
}

static void print_class(text *out, const size_class *c, const axis_names *names) {
    const char *separator = "  ";
    for (int32_t i = 0; c->axes && i < names->count; i++) {
        const extent_range *range = &c->axes[i];
        if (range->high == ANY_EXTENT) continue;
        text_printf(out, "%s%s %s %" PRId64, separator, names->at[i],
                    range->low == range->high ? "=" : "<=", range->high);
        separator = ", ";
    }
    text_printf(out, c->axes ? "\n" : "  any others, as below\n");
}

static void print_variants(text *out, const size_classes *classes, const axis_names *names) {
    if (classes->list.count == 1) return;
    text_printf(out, "variants: %zu\n", classes->list.count);
    for (size_t i = 0; i < classes->list.count; i++) print_class(out, &classes->list.at[i], names);
}

static void print_kernels(text *out, const plan *p, const axis_names *names) {
    size_t launches = 0;
    for (size_t i = 0; i < p->steps.count; i++) launches += p->steps.at[i].kind == STEP_KERNEL;
    text_printf(out, "kernels: %zu, of which %zu are distinct\n", launches, p->kernels.count);
    for (const step *s = p->steps.at; s < p->steps.at + p->steps.count; s++) {
        work done = work_of(p, s, NULL);
        text_printf(out, "  %4td  ", s - p->steps.at);
        work_print_name(out, p, s, NULL);
        text_printf(out, "; ");
        text_append_float(out, done.flops / 1e6, 'f', 3);
        text_printf(out, " MFLOP, ");
        print_bytes(out, done.bytes);
        work_print_axes(out, p, s, names);
        text_printf(out, "\n");
    }
}

static double bytes_of_tensors(const saved_graph *b, ty_role role, bool only_written) {
    double bytes = 0;
    for (const saved_graph_tensor *t = b->tensors[role]; t < b->tensors[role] + b->counts[role]; t++)
        if (t->info.written || !only_written)
            bytes += (double)shape_count(&t->info.shape) * (double)dtype_size(t->info.dtype);
    return bytes;
}

static ty_status print_memory(text *out, const saved_graph *b, plan *p) {
    size_t *offsets = ARENA_NEW(&p->arena, size_t, p->storages.count), arena_bytes = 0;
    if (!offsets || !plan_lay_out(p, NULL, offsets, &arena_bytes)) return error_status();
    const struct {
        const char *label;
        double bytes;
    } lines[] = {{"inputs", bytes_of_tensors(b, TY_ROLE_INPUT, false)},
                 {"outputs", bytes_of_tensors(b, TY_ROLE_OUTPUT, false)},
                 {"tensors", bytes_of_tensors(b, TY_ROLE_CAPTURED, false)},
                 {"tensors that are written", bytes_of_tensors(b, TY_ROLE_CAPTURED, true)},
                 {"intermediate results", (double)arena_bytes}};
    text_printf(out, "memory:\n");
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        text_printf(out, "  %s: ", lines[i].label);
        print_bytes(out, lines[i].bytes);
        text_printf(out, "\n");
    }
    return TY_OK;
}

static ty_status print_text(text *out, dry_run *d, const axis_names *names) {
    print_tensors(out, d->saved_graph, TY_ROLE_INPUT, "inputs");
    print_tensors(out, d->saved_graph, TY_ROLE_OUTPUT, "outputs");
    print_tensors(out, d->saved_graph, TY_ROLE_CAPTURED, "tensors");
    print_variants(out, &d->classes, names);
    print_kernels(out, widest_plan(d), names);
    return print_memory(out, d->saved_graph, widest_plan(d));
}

/* DOT nodes are numbered: the leaves, then the steps, then the results. */
static void draw_tensor(text *out, size_t number, const ty_tensor_info *info, const char *prefix, const char *colour) {
    text_printf(out, "  n%zu [style=filled, fillcolor=%s, label=\"%s", number, colour, prefix);
    display_name(out, info->name);
    text_printf(out, "\\n");
    display_type(out, info);
    text_printf(out, "\"];\n");
}

static void draw_step(text *out, const plan *p, const step *s, size_t number, int64_t *writers,
                      const axis_names *names) {
    const kernel *k = s->kind == STEP_KERNEL ? p->kernels.at[s->number].kernel : NULL;
    int32_t count = step_place_count(p, s);
    text_printf(out, "  n%zu [shape=box, label=\"", number);
    work_print_name(out, p, s, NULL);
    work_print_axes(out, p, s, names);
    text_printf(out, "\"];\n");
    for (int32_t i = 0; i < count; i++) {
        int64_t *writer = &writers[s->places[i].storage];
        if (*writer >= 0 && *writer != (int64_t)number) text_printf(out, "  n%" PRId64 " -> n%zu;\n", *writer, number);
    }
    for (int32_t i = 0; i < count; i++)
        if (k ? k->arguments[i].written : s->kind == STEP_COPY && i == 0)
            writers[s->places[i].storage] = (int64_t)number;
}

static void draw_result(text *out, const plan *p, const int64_t *writers, size_t first, size_t result) {
    int64_t writer = writers[p->outputs.at[result]];
    if (writer >= 0) text_printf(out, "  n%" PRId64 " -> n%zu;\n", writer, first + result);
}

static ty_status print_dot(text *out, dry_run *d, const axis_names *names) {
    const saved_graph *b = d->saved_graph;
    plan *p = widest_plan(d);
    int64_t *writers = ARENA_NEW(&p->arena, int64_t, p->storages.count);
    if (!writers) return error_status();
    for (size_t i = 0; i < p->storages.count; i++) writers[i] = -1;
    size_t leaves = saved_graph_leaf_count(b), first_result = leaves + p->steps.count;
    text_printf(out, "strict digraph function {\n  node [fontname=\"sans-serif\"];\n");
    for (size_t i = 0; i < leaves; i++) {
        draw_tensor(out, i, &saved_graph_leaf(b, i)->info, "",
                    i < b->counts[TY_ROLE_INPUT] ? "lightblue" : "lightgrey");
        if (d->compiled_trace->effects[i].input >= 0) writers[d->compiled_trace->effects[i].input] = (int64_t)i;
    }
    for (size_t i = 0; i < p->steps.count; i++) draw_step(out, p, &p->steps.at[i], leaves + i, writers, names);
    for (size_t i = 0; i < b->counts[TY_ROLE_OUTPUT]; i++) {
        draw_tensor(out, first_result + i, &b->tensors[TY_ROLE_OUTPUT][i].info, "", "palegreen");
        draw_result(out, p, writers, first_result, i);
    }
    for (size_t i = 0; i < leaves; i++) {
        int32_t result = d->compiled_trace->effects[i].new_value;
        if (result < 0) continue;
        draw_tensor(out, first_result + (size_t)result, &saved_graph_leaf(b, i)->info, "new ", "wheat");
        draw_result(out, p, writers, first_result, (size_t)result);
    }
    text_printf(out, "}\n");
    return TY_OK;
}

static ty_status print_function(text *out, dry_run *d, saved_graph *b, ty_inspect_style style) {
    TRY(dry_run_classify(d, b));
    TRY(dry_run_plan(d, d->classes.list.count - 1, true));
    axis_names names = {shown_names(b, &widest_plan(d)->arena), (int32_t)b->axis_count};
    return names.at ? (style == TY_INSPECT_DOT ? print_dot : print_text)(out, d, &names) : error_status();
}

ty_status ty_function_inspect(ty_function *f, ty_inspect_style style, char *destination, size_t capacity,
                              size_t *length) {
    call c = call_begin("function_inspect");
    if (style != TY_INSPECT_TEXT && style != TY_INSPECT_DOT)
        return call_end(&c, error_set(TY_ERROR_ARGUMENT, "%d is no style", (int)style));
    saved_graph *b = saved_graph_acquire(f, &(naming_options){0});
    if (!b) return call_end(&c, error_status());
    dry_run d = {0};
    text out = {0};
    ty_status status = print_function(&out, &d, b, style);
    dry_run_free(&d);
    saved_graph_release(f, b);
    return call_text(&c, status, &out, destination, capacity, length);
}
