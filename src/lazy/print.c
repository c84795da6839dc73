#include "lazy/print.h"

#include "base/backends.h"
#include "base/lock.h"
#include "base/settings.h"
#include "lazy/control.h"
#include "lazy/walk.h"

#include <inttypes.h>

static void print_element(text *out, scalar bits, ty_dtype dtype) {
    if (dtype_is_float(dtype))
        text_append_float(out, scalar_to_double(bits, dtype), 'g', dtype == TY_F64 ? 17 : 9);
    else
        text_printf(out, dtype_is_signed_integer(dtype) ? "%" PRId64 : "%" PRIu64, scalar_to_int(bits, dtype));
}

static void print_sizes(text *out, size_list sizes) {
    text_printf(out, "[");
    for (int i = 0; i < sizes.count; i++) {
        if (i) text_printf(out, ", ");
        sym_print(out, sizes.at[i]);
    }
    text_printf(out, "]");
}

static void print_axes(text *out, axis_set axes) {
    sym list[TY_MAX_RANK];
    int count = 0;
    for (int i = 0; i < TY_MAX_RANK; i++)
        if (axes >> i & 1) list[count++] = i;
    print_sizes(out, (size_list){list, count});
}

/* The dtype and the shape start every line, and only its rule can read a composite's parameters. */
static void print_attribute(text *out, const node *n, attribute which) {
    const char *name = attribute_table[which].name;
    const attributes *a = &n->attributes;
    switch (attribute_table[which].type) {
    case TYPE_DTYPE:
    case TYPE_SHAPE:
    case TYPE_BYTES: break;
    case TYPE_BACKEND: text_printf(out, " on %s", backends_name(n->backend)); break;
    case TYPE_BITS:
        text_printf(out, " ");
        print_element(out, ATTRIBUTE(const scalar, a, which), n->dtype);
        break;
    case TYPE_INTEGER:
    case TYPE_AXIS: text_printf(out, " %s %d", name, ATTRIBUTE(const int, a, which)); break;
    case TYPE_AXES:
        text_printf(out, " %s ", name);
        print_axes(out, ATTRIBUTE(const axis_set, a, which));
        break;
    case TYPE_SIZE:
        text_printf(out, " %s ", name);
        sym_print(out, ATTRIBUTE(const sym, a, which));
        break;
    case TYPE_SIZES:
        text_printf(out, " %s ", name);
        print_sizes(out, ATTRIBUTE(const size_list, a, which));
        break;
    case TYPE_STRING:
    case TYPE_OPTIONAL_STRING: {
        const char *string = ATTRIBUTE(const char *const, a, which);
        if (string) text_printf(out, " %s \"%s\"", name, string);
        break;
    }
    }
}

/* A composite reads "relu %0 = %2": its name, its inputs, and its decomposition. */
static void print_operation(text *out, const node_walk *w, const node *n) {
    bool is_composite = n->op == OP_COMPOSITE;
    const char *name = n->op == OP_CONTROL ? control_name(control_of(n)->kind) : op_table[n->op].name;
    text_printf(out, "%s", is_composite ? n->composite->name : name);
    for (int i = is_composite; i < n->source_count; i++)
        text_printf(out, " %%%zu", node_walk_position(w, n->sources[i]));
    if (is_composite) text_printf(out, " = %%%zu", node_walk_position(w, n->sources[0]));
    for (const attribute *which = op_table[n->op].attributes; *which; which++) print_attribute(out, n, *which);
}

static void print_bodies(text *out, const control *c, int indent);

static void print_node(text *out, const node_walk *w, size_t position, int indent) {
    const node *n = w->entries.at[position].node;
    ty_dims shape = node_shape(n);
    text_printf(out, "%*s%%%zu = %s %s ", indent, "", position, dtype_name(n->dtype), shape_name(&shape).text);
    if (node_is_pending(n))
        print_operation(out, w, n);
    else
        text_printf(out, "%s on %s", n->replacement ? "overwritten value" : "value", backends_name(n->backend));
    text_printf(out, "%s%s\n", n->weak ? ", weak" : "", n->requires_grad ? ", requires grad" : "");
    if (n->op == OP_CONTROL) print_bodies(out, control_of(n), indent + 2);
}

/* A body numbers its own nodes, and the first are its parameters. */
static void print_bodies(text *out, const control *c, int indent) {
    for (const control_body *b = c->bodies; b < c->bodies + control_body_count(c->kind); b++) {
        node_walk w = {0};
        for (size_t i = 0; i < c->inputs.count; i++) out->failed |= !node_walk_add(&w, &c->inputs.at[i].parameter, 1);
        out->failed |= !node_walk_add(&w, b->results.at, b->results.count);
        text_printf(out, "%*sbody\n", indent, "");
        for (size_t i = 0; !out->failed && i < w.entries.count; i++) print_node(out, &w, i, indent + 2);
        for (size_t i = 0; !out->failed && i < b->results.count; i++)
            text_printf(out, "%*sroot %%%zu\n", indent + 2, "", node_walk_position(&w, b->results.at[i]));
        node_walk_free(&w);
    }
}

void node_print_graph(text *out, node *const *roots, size_t count) {
    node_walk w = {0};
    lock_acquire(LOCK_GRAPH);
    out->failed |= !node_walk_add(&w, roots, count);
    text_printf(out, "nodes\n");
    for (size_t i = 0; !out->failed && i < w.entries.count; i++) print_node(out, &w, i, 2);
    for (size_t i = 0; !out->failed && i < count; i++)
        text_printf(out, "  root %%%zu\n", node_walk_position(&w, roots[i]));
    lock_release(LOCK_GRAPH);
    node_walk_free(&w);
}

void node_report_graph(node *const *roots, size_t count) {
    if (!settings_debug(DEBUG_NODES)) return;
    text report = {0};
    node_print_graph(&report, roots, count);
    text_report(&report);
}
