/* Linking a model that has been read: each node gets its operator, each name a slot, and each graph an order. After
 * this, walking the model cannot meet a missing value, and its depth and its length are bounded. */
#include "operator.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct definition {
    const char *name;
    int32_t slot;
    int32_t node;        /* that gives it, or -1 */
    onnx_tensor *tensor; /* of an initializer */
} definition;

/* One of the nodes whose outputs a node reads, itself or in its subgraphs. */
typedef struct edge {
    int32_t node;
    struct edge *next;
} edge;

typedef struct scope {
    struct scope *outer;
    definition *definitions; /* sorted by name */
    size_t count;
    edge **reads; /* by node, and one more for the graph's outputs */
    size_t reader;
} scope;

typedef struct linker {
    onnx_model *model;
    onnx_function *function;
    onnx_arena arena;
} linker;

void onnx_note_unsupported(onnx_model *m, const char *format, ...) {
    char what[200], entry[sizeof what + 4];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    size_t used = strlen(m->unsupported), length = (size_t)snprintf(entry, sizeof entry, ", %s, ", what);
    if (strncmp(m->unsupported, entry + 2, length - 2) == 0 || strstr(m->unsupported, entry)) return;
    if (used + length + sizeof "and more, " <= sizeof m->unsupported)
        memcpy(m->unsupported + used, entry + 2, length - 1);
    else if (!strstr(m->unsupported, "and more, "))
        memcpy(m->unsupported + used, "and more, ", sizeof "and more, ");
}

static int compare_definitions(const void *a, const void *b) {
    return strcmp(((const definition *)a)->name, ((const definition *)b)->name);
}

static definition *find_here(const scope *s, const char *name) {
    return bsearch(&(definition){.name = name}, s->definitions, s->count, sizeof(definition), compare_definitions);
}

static void define(linker *l, scope *s, const char *name, int32_t *slot, int32_t node, onnx_tensor *tensor) {
    *slot = name[0] ? l->function->slot_count++ : ONNX_NO_SLOT;
    if (name[0]) s->definitions[s->count++] = (definition){name, *slot, node, tensor};
}

/* An input that is also an initializer only has a default, and is taken as the initializer. */
static bool define_all(linker *l, scope *s, onnx_graph *g) {
    size_t most = g->input_count + g->initializer_count, inputs = 0;
    for (size_t i = 0; i < g->node_count; i++) most += g->nodes[i].output_count;
    s->definitions = ONNX_NEW(&l->arena, definition, most);
    s->reads = s->definitions ? ONNX_NEW(&l->arena, edge *, g->node_count + 1) : NULL;
    if (!s->reads) return false;

    for (size_t i = 0; i < g->initializer_count; i++)
        define(l, s, g->initializers[i].name, &g->initializers[i].slot, -1, &g->initializers[i]);
    qsort(s->definitions, s->count, sizeof(definition), compare_definitions);
    for (size_t i = 0; i < g->input_count; i++)
        if (!find_here(s, g->inputs[i].name.text)) g->inputs[inputs++] = g->inputs[i];
    g->input_count = inputs;
    for (size_t i = 0; i < inputs; i++) define(l, s, g->inputs[i].name.text, &g->inputs[i].name.slot, -1, NULL);
    for (size_t i = 0; i < g->node_count; i++)
        for (size_t j = 0; j < g->nodes[i].output_count; j++)
            define(l, s, g->nodes[i].outputs[j].text, &g->nodes[i].outputs[j].slot, (int32_t)i, NULL);

    qsort(s->definitions, s->count, sizeof(definition), compare_definitions);
    for (size_t i = 1; i < s->count; i++)
        if (compare_definitions(&s->definitions[i - 1], &s->definitions[i]) == 0)
            return onnx_refuse(TY_ERROR_FORMAT, "the value %s is defined twice",
                               onnx_quote(s->definitions[i].name).text);
    return true;
}

static const definition *resolve(linker *l, scope *s, onnx_name *name) {
    const definition *found = NULL;
    while (s && !(found = find_here(s, name->text))) s = s->outer;
    if (!found) {
        onnx_refuse(TY_ERROR_FORMAT, "nothing defines the value %s", onnx_quote(name->text).text);
        return NULL;
    }
    name->slot = found->slot;
    if (found->node < 0) return found;
    edge *e = ONNX_NEW(&l->arena, edge, 1);
    if (!e) return NULL;
    *e = (edge){found->node, s->reads[s->reader]};
    s->reads[s->reader] = e;
    return found;
}

/* A depth-first search on a stack of its own, which leaves nodes that are in order as they are. */
static bool sort_nodes(linker *l, const scope *s, onnx_graph *g) {
    enum { UNSEEN, OPEN, PLACED };
    char *states = ONNX_NEW(&l->arena, char, g->node_count);
    int32_t *stack = states ? ONNX_NEW(&l->arena, int32_t, g->node_count) : NULL;
    onnx_node *sorted = stack ? ONNX_NEW(&l->arena, onnx_node, g->node_count) : NULL;
    if (!sorted) return false;
    size_t placed = 0, height = 0;
    for (size_t root = 0; root < g->node_count; root++) {
        if (states[root] == UNSEEN) states[stack[height++] = (int32_t)root] = OPEN;
        while (height > 0) {
            int32_t top = stack[height - 1];
            const edge *e = s->reads[top];
            if (!e) {
                sorted[placed++] = g->nodes[top];
                states[stack[--height]] = PLACED;
                continue;
            }
            s->reads[top] = e->next;
            if (states[e->node] == OPEN)
                return onnx_refuse(TY_ERROR_FORMAT, "its graph has a cycle, through %s",
                                   onnx_describe(&g->nodes[e->node]).text);
            if (states[e->node] == UNSEEN) states[stack[height++] = e->node] = OPEN;
        }
    }
    if (placed) memcpy(g->nodes, sorted, placed * sizeof *sorted);
    return true;
}

static int compare_functions(const void *left, const void *right) {
    const onnx_function *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    if (order == 0) order = strcmp(a->domain, b->domain);
    return order ? order : strcmp(a->overload, b->overload);
}

/* 0 if it imports none. */
static int opset_in(const onnx_function *f, const char *domain) {
    int64_t version = 0;
    for (size_t i = 0; i < f->opset_count; i++)
        if (strcmp(f->opsets[i].domain, domain) == 0 && f->opsets[i].version > version) version = f->opsets[i].version;
    return version < INT32_MAX ? (int)version : INT32_MAX;
}

static void note_unsupported_operator(onnx_model *m, const onnx_node *n) {
    char name[sizeof(onnx_label)];
    snprintf(name, sizeof name, "%.40s%s%.60s", n->domain, n->domain[0] ? "." : "", n->type);
    onnx_label shown = onnx_quote(name);
    shown.text[strlen(shown.text) - 1] = '\0';
    bool is_text = strstr(n->type, "String") || strstr(n->type, "Regex") || strstr(n->type, "TfIdf");
    const char *kind = strcmp(n->domain, "ai.onnx.ml") == 0 ? " (the ml domain)"
                       : strstr(n->type, "Sequence")        ? " (sequences)"
                       : is_text                            ? " (strings)"
                                                            : "";
    if (n->row)
        onnx_note_unsupported(m, "%s of opset %d (only from %d on)", shown.text + 1, n->opset, n->row->since);
    else
        onnx_note_unsupported(m, "%s%s", shown.text + 1, kind);
}

static void note_unsupported_types(onnx_model *m, const onnx_node *n) {
    for (size_t i = 0; i < n->attribute_count; i++) {
        const onnx_attribute *a = &n->attributes[i];
        ty_dtype dtype;
        const char *lacking =
            a->type == ONNX_INT && strcmp(a->name, "to") == 0 ? onnx_dtype_of(a->ints[0], &dtype) : NULL;
        if (lacking && n->row) onnx_note_unsupported(m, "%s", lacking);
        if (a->graph && n->function) onnx_note_unsupported(m, "a graph as the attribute of a function");
    }
}

static bool find_operator(linker *l, onnx_node *n) {
    onnx_model *m = l->model;
    n->opset = opset_in(l->function, n->domain) ? opset_in(l->function, n->domain) : opset_in(&m->main, n->domain);
    n->row = onnx_find_operator(n->domain, n->type);
    onnx_function key = {.name = n->type, .domain = n->domain, .overload = n->overload};
    if (m->function_count && (!n->row || n->domain[0]))
        n->function = bsearch(&key, m->functions, m->function_count, sizeof key, compare_functions);
    if (n->function) n->row = NULL;
    /* Some tools add a vendor's operators without importing their domain, which has had one version. */
    if (n->domain[0] && n->opset == 0) n->opset = 1;
    note_unsupported_types(m, n);

    size_t least = 0, most = ONNX_MANY;
    if (n->function) {
        most = n->function->graph.input_count;
        if (n->output_count > n->function->graph.output_count)
            return onnx_refuse(TY_ERROR_FORMAT, "it has more outputs than its function");
    } else if (!n->row || n->opset < n->row->since) {
        note_unsupported_operator(m, n);
    } else if (!n->domain[0] && n->opset > ONNX_NEWEST_OPSET) {
        onnx_note_unsupported(m, "opset %d (the newest known is %d)", n->opset, ONNX_NEWEST_OPSET);
    } else {
        least = (size_t)n->row->min_inputs, most = (size_t)n->row->max_inputs;
    }
    for (size_t i = 0; i < least; i++)
        if (i == n->input_count || !n->inputs[i].text[0]) return onnx_refuse(TY_ERROR_FORMAT, "it lacks input %zu", i);
    return n->input_count <= most ||
           onnx_refuse(TY_ERROR_FORMAT, "it has %zu inputs, but takes at most %zu", n->input_count, most);
}

static bool link_graph(linker *l, scope *outer, onnx_graph *g);

static bool link_node(linker *l, scope *s, onnx_node *n) {
    if (!find_operator(l, n)) return false;
    for (size_t i = 0; i < n->input_count; i++) {
        if (!n->inputs[i].text[0]) continue;
        const definition *source = resolve(l, s, &n->inputs[i]);
        if (!source) return false;
        if (source->tensor) onnx_note_use(source->tensor, n, i);
    }
    for (size_t i = 0; i < n->attribute_count; i++)
        if (n->attributes[i].graph && !link_graph(l, s, n->attributes[i].graph)) return false;
    return true;
}

/* The reader has bounded the depth of this recursion. */
static bool link_graph(linker *l, scope *outer, onnx_graph *g) {
    scope s = {.outer = outer};
    if (!define_all(l, &s, g)) return false;
    for (; s.reader < g->node_count; s.reader++)
        if (!link_node(l, &s, &g->nodes[s.reader])) return onnx_blame("%s", onnx_describe(&g->nodes[s.reader]).text);
    for (size_t i = 0; i < g->output_count; i++)
        if (!resolve(l, &s, &g->outputs[i].name)) return onnx_blame("output %zu", i);
    return sort_nodes(l, &s, g);
}

static bool link_function(onnx_model *m, onnx_function *f) {
    for (size_t i = 0; i < f->default_count; i++)
        if (f->defaults[i].graph) onnx_note_unsupported(m, "a graph as the attribute of a function");
    linker l = {m, f, {0}};
    bool ok = link_graph(&l, NULL, &f->graph);
    onnx_arena_free(&l.arena);
    return ok || (f->name && onnx_blame("function %s", onnx_quote(f->name).text));
}

static bool measure_function(onnx_function *f, int level);

/* Adds what a graph at that level comes to. A node with many names counts as several. */
static bool measure_graph(const onnx_graph *g, int level, int64_t *nodes, int *deepest) {
    *nodes += (int64_t)(g->input_count + g->output_count + g->initializer_count) / 16;
    for (size_t i = 0; level <= ONNX_MAX_DEPTH && i < g->node_count; i++) {
        const onnx_node *n = &g->nodes[i];
        if (n->function && !measure_function(n->function, level + 1)) return false;
        if (n->function && level + n->function->depth > *deepest) *deepest = level + n->function->depth;
        *nodes += 1 + (int64_t)(n->input_count + n->output_count) / 16 + (n->function ? n->function->total_nodes : 0);
        for (size_t j = 0; j < n->attribute_count; j++)
            if (n->attributes[j].graph && !measure_graph(n->attributes[j].graph, level + 1, nodes, deepest))
                return false;
    }
    if (level > *deepest) *deepest = level;
    if (*deepest > ONNX_MAX_DEPTH)
        return onnx_refuse(TY_ERROR_FORMAT, "its graphs and functions nest more than %d deep", ONNX_MAX_DEPTH);
    return *nodes <= ONNX_MAX_NODES ||
           onnx_refuse(TY_ERROR_FORMAT, "it comes to more than %d nodes, counting each call of a function",
                       ONNX_MAX_NODES);
}

static bool measure_function(onnx_function *f, int level) {
    if (f->depth < 0) return onnx_refuse(TY_ERROR_FORMAT, "the function %s calls itself", onnx_quote(f->name).text);
    if (f->depth > 0) return true;
    int deepest = level;
    f->depth = -1;
    if (!measure_graph(&f->graph, level, &f->total_nodes, &deepest)) return false;
    f->depth = deepest - level + 1;
    return true;
}

bool onnx_link(onnx_model *m) {
    if (m->function_count) qsort(m->functions, m->function_count, sizeof *m->functions, compare_functions);
    for (size_t i = 1; i < m->function_count; i++)
        if (compare_functions(&m->functions[i - 1], &m->functions[i]) == 0)
            return onnx_refuse(TY_ERROR_FORMAT, "the function %s is defined twice",
                               onnx_quote(m->functions[i].name).text);
    bool ok = link_function(m, &m->main);
    for (size_t i = 0; ok && i < m->function_count; i++) ok = link_function(m, &m->functions[i]);
    /* What is not supported may be why a value seems to be missing, so it comes first. */
    if (m->unsupported[0] && (ok || ty_last_status() == TY_ERROR_FORMAT))
        return onnx_refuse(TY_ERROR_FORMAT, "it needs what Tarry does not support: %.*s",
                           (int)strlen(m->unsupported) - 2, m->unsupported);
    return ok && measure_function(&m->main, 1);
}
