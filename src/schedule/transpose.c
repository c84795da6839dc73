#include "schedule/transpose.h"

/* The fields of a request are its key in `done`. */
typedef struct request {
    int64_t vertex;
    transposition t;
    sym inner;
} request;

static bool is_transient_dot_product(const vertex *v, sym inner) {
    return v->transient && v->op == OP_SUM && inner == 1 && v->rank == 2 && v->kept_rank == 1 && v->axes[1].stride == 1;
}

/* The inner extent of the sources, if the same op on their transposes gives v's transpose; and otherwise 0. */
static sym inner_of_sources(const graph *g, const vertex *v, sym inner) {
    if (op_is(v->op, OP_CLASS_ELEMENTWISE)) return inner;
    if (is_transient_dot_product(v, inner)) return v->axes[1].extent;
    return vertex_repeats_elements(g, v) && v->axes[1].extent == inner && graph_vertex(g, v->sources[0])->transient;
}

static vertex_id add_transposed_view(graph *g, const request *r, int32_t tag) {
    const vertex *source = graph_vertex(g, (vertex_id)r->vertex);
    if (source->op == OP_CONST || source->op == OP_SCALAR) return (vertex_id)r->vertex;
    sym row = sym_mul(r->t.columns, r->inner);
    const vertex_axis all[] = {{.extent = r->t.batch, .stride = sym_mul(r->t.rows, row)},
                               {.extent = r->t.columns, .stride = r->inner},
                               {.extent = r->t.rows, .stride = row},
                               {.extent = r->inner, .stride = 1}};
    vertex_axis axes[COUNT_OF(all)];
    vertex view = vertex_blank(OP_VIEW, source->dtype, source->count);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].extent != 1) axes[view.rank++] = all[i];
    view.sources[0] = (vertex_id)r->vertex;
    view.axes = axes;
    view.tag = tag;
    return graph_add_vertex(g, &view);
}

/* The transposed vertex; or NO_VERTEX, with `first` set to a source that has to be transposed before it. */
static vertex_id try_transposing(graph *g, const table *done, const request *r, request *first) {
    vertex v = *graph_vertex(g, (vertex_id)r->vertex);
    sym inner = inner_of_sources(g, &v, r->inner);
    v.tag += v.tag != 0; /* the tags of markers are odd, so this one is new */
    if (inner == 0) return add_transposed_view(g, r, v.tag);
    for (int i = 0; i < vertex_source_count(&v); i++) {
        *first = (request){v.sources[i], r->t, inner};
        const int64_t *source = table_find(done, first, sizeof *first);
        if (!source) return NO_VERTEX;
        v.sources[i] = (vertex_id)*source;
    }
    return graph_add_vertex(g, &v);
}

vertex_id transpose_expression(graph *g, table *done, vertex_id root, transposition t, sym inner) {
    LIST(request) stack = {0};
    vertex_id made = 0;
    bool ok = LIST_PUSH(&stack, (request){root, t, inner});
    while (ok && stack.count) {
        request top = stack.at[stack.count - 1], first;
        made = try_transposing(g, done, &top, &first);
        if (made != NO_VERTEX) stack.count--;
        ok = made == NO_VERTEX ? LIST_PUSH(&stack, first) : table_insert(done, &top, sizeof top, made) != NULL;
        ok &= !g->arena.failed;
    }
    LIST_FREE(&stack);
    g->arena.failed |= !ok;
    return ok ? made : 0;
}
