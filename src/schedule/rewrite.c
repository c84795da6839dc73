/* The graph is copied a vertex at a time, sources first. A rule sees a vertex whose sources are in the copy already,
 * and adds what is to stand in its place. Vertices that lose all their users stay behind, and are never scheduled. */
#include "schedule/rewrite.h"

#include "schedule/transpose.h"
#include "schedule/unpacking.h"

/* A kernel that sums over its rows can share out only its batch among threads, so it needs this many entries there. */
#define ENOUGH_BATCH 8
/* A split of those rows packs its head's queries again, which fewer would not repay. */
#define MIN_SPLIT_ROWS 64
/* The longest chain of views and paddings that a rule looks through, which keeps the pass linear. */
#define MAX_MOVES 8

typedef struct rewriter {
    graph *graph;
    plan_options options;
    table transposed;
} rewriter;

/* Rule: pad(widen(x), c) = widen(pad(x, c)), if x's dtype has the constant c. A convolution stores its padded input,
 * which so stays narrow. A view between the two moves with the padding. */
typedef struct wide_padding {
    const vertex *view; /* or NULL */
    vertex_id narrow;
    scalar fill;
} wide_padding;

static bool match_wide_padding(const graph *g, const vertex *pad, wide_padding *m) {
    if (pad->op != OP_PAD || pad->transient) return false;
    const vertex *source = graph_vertex(g, pad->sources[0]), *fill = graph_vertex(g, pad->sources[1]);
    m->view = source->op == OP_VIEW ? source : NULL;
    if (m->view) source = graph_vertex(g, source->sources[0]);
    if (!graph_widens(g, source) || fill->op != OP_CONST) return false;
    m->narrow = source->sources[0];
    ty_dtype narrow = graph_vertex(g, m->narrow)->dtype;
    m->fill = scalar_cast((scalar)fill->argument, pad->dtype, narrow);
    return scalar_cast(m->fill, narrow, pad->dtype) == (scalar)fill->argument;
}

static vertex_id pad_before_widening(graph *g, const vertex *pad, const wide_padding *m) {
    vertex view = m->view ? *m->view : (vertex){0}, narrow_pad = *pad;
    view.dtype = narrow_pad.dtype = graph_vertex(g, m->narrow)->dtype;
    view.sources[0] = m->narrow;
    vertex fill = vertex_blank(OP_CONST, narrow_pad.dtype, 1), cast = vertex_blank(OP_CAST, pad->dtype, pad->count);
    fill.argument = (int64_t)m->fill;
    narrow_pad.sources[0] = m->view ? graph_add_vertex(g, &view) : m->narrow;
    narrow_pad.sources[1] = graph_add_vertex(g, &fill);
    cast.sources[0] = graph_add_vertex(g, &narrow_pad);
    return graph_add_vertex(g, &cast);
}

/* Rule: narrow(move(sums)) = move(narrow(sums)), where the moves are views and paddings. The cast is then an epilogue
 * of the contraction, which stores narrow values. A strided convolution's gradient is moved so, to interleave its
 * phases. */
typedef struct moved_sums {
    vertex_id sums, moves[MAX_MOVES]; /* from the cast down */
    int move_count;
} moved_sums;

static bool match_moved_sums(const graph *g, const vertex *cast, moved_sums *m) {
    if (cast->op != OP_CAST || !dtype_is_narrow_float(cast->dtype) || cast->transient) return false;
    m->sums = cast->sources[0];
    const vertex *v = graph_vertex(g, m->sums);
    for (m->move_count = 0; m->move_count < MAX_MOVES && !v->transient && !v->contiguous; m->move_count++) {
        if (v->op != OP_VIEW && (v->op != OP_PAD || graph_vertex(g, v->sources[1])->op != OP_CONST)) break;
        m->moves[m->move_count] = m->sums;
        m->sums = v->sources[0];
        v = graph_vertex(g, m->sums);
    }
    return m->move_count > 0 && v->op == OP_SUM && v->dtype == TY_F32 && !v->transient &&
           graph_vertex(g, v->sources[0])->op == OP_MUL;
}

static vertex_id narrow_before_moving(graph *g, ty_dtype narrow, const moved_sums *m) {
    vertex cast = vertex_blank(OP_CAST, narrow, graph_vertex(g, m->sums)->count);
    cast.sources[0] = m->sums;
    vertex_id result = graph_add_vertex(g, &cast);
    for (int i = m->move_count - 1; i >= 0; i--) {
        vertex move = *graph_vertex(g, m->moves[i]), fill = vertex_blank(OP_CONST, narrow, 1);
        if (move.op == OP_PAD) {
            fill.argument = (int64_t)scalar_cast((scalar)graph_vertex(g, move.sources[1])->argument, TY_F32, narrow);
            move.sources[1] = graph_add_vertex(g, &fill);
        }
        move.dtype = narrow;
        move.sources[0] = result;
        result = graph_add_vertex(g, &move);
    }
    return result;
}

/* Rule: out[b, c, f] = the sum over r of t[b, r, c] * x[b, r, f], where t is transient, gets a t[b, c, r] of its own.
 *
 * A transient exists a few rows r at a time, and this sum runs across them. In attention's backward pass t is the
 * scores' gradient, r a key and c a query, and the sum is the queries' gradient. A backend that `sums_rows` carries
 * the sums from row to row, and takes 5 contractions in one pass. With the transient computed again it takes 7 in two
 * passes, both of which can share their rows out.
 *
 * Where only the batch is too small for one pass, the rows are split instead, if they divide:
 * out[b, c, f] = the sum over s of part[b, s, c, f], and (b, s) is the batch of the pass. */
typedef struct sum_across_rows {
    transposition shape;
    sym features;
    int64_t splits;
} sum_across_rows;

/* The extent along which the factor repeats a transient's elements, or 0 if it is no such factor. */
static sym transient_repeats(const graph *g, vertex_id factor) {
    const vertex *v = graph_vertex(g, factor);
    if (v->transient) return 1;
    return vertex_repeats_elements(g, v) && graph_vertex(g, v->sources[0])->transient ? v->axes[1].extent : 0;
}

static bool match_sum_across_rows(const graph *g, const vertex *sum, sum_across_rows *m) {
    if (sum->op != OP_SUM || sum->rank != sum->kept_rank + 1 || sum->kept_rank < 1 || sum->kept_rank > 2) return false;
    const vertex *product = graph_vertex(g, sum->sources[0]);
    if (product->op != OP_MUL) return false;
    sym first = transient_repeats(g, product->sources[0]), second = transient_repeats(g, product->sources[1]);
    const vertex_axis *rows = &sum->axes[sum->kept_rank], *within_row = rows - 1;
    if ((first == 0) == (second == 0) || within_row->stride != 1 || within_row->extent != rows->stride) return false;
    m->features = first ? first : second;
    m->shape = (transposition){.batch = sum->kept_rank == 2 ? sum->axes[0].extent : 1, .rows = rows->extent};
    return sym_divides(m->features, rows->stride, &m->shape.columns) && m->shape.columns != 1;
}

/* A dynamic batch may be 1, so only its fixed factors count: 12 heads of n sequences are 12. */
static int64_t least_batch(sym batch) {
    int64_t fixed = 1;
    while (!sym_is_constant(batch) && batch != SYM_INVALID) {
        sym_parts parts = sym_take_apart(batch);
        if (parts.form != SYM_PRODUCT) break;
        if (sym_is_constant(parts.b)) fixed = parts.b;
        batch = parts.a;
    }
    return sym_is_constant(batch) ? batch : fixed;
}

/* The splits of the rows with which one pass will do, or 0 if none will. */
static int64_t count_splits(plan_options options, const sum_across_rows *m) {
    int64_t batch = least_batch(m->shape.batch);
    sym rows = m->shape.rows;
    if (!options.sums_rows || m->features == 1 || batch == 0) return 0;
    if (batch >= ENOUGH_BATCH) return 1;
    for (int64_t splits = 2; sym_is_constant(rows) && splits < 2 * ENOUGH_BATCH; splits++)
        if (batch * splits >= ENOUGH_BATCH && rows % splits == 0 && rows / splits >= MIN_SPLIT_ROWS) return splits;
    return 0;
}

static bool cannot_sum_as_it_is(const graph *g, plan_options options, const vertex *v, sum_across_rows *m) {
    if (!options.fuse || !match_sum_across_rows(g, v, m)) return false;
    m->splits = count_splits(options, m);
    return m->splits != 1;
}

/* From source[batch, rows, row] to out[batch, row]. */
static vertex_id add_sum_of_rows(graph *g, vertex sum, vertex_id source, sym batch, sym rows, sym row) {
    const vertex_axis axes[] = {
        {.extent = batch, .stride = sym_mul(rows, row)}, {.extent = row, .stride = 1}, {.extent = rows, .stride = row}};
    sum.sources[0] = source;
    sum.count = sym_mul(batch, row);
    sum.axes = axes;
    sum.rank = 3;
    sum.kept_rank = 2;
    return g->arena.failed ? 0 : graph_add_simplified(g, &sum);
}

static vertex_id sum_in_splits(graph *g, const vertex *sum, const sum_across_rows *m) {
    sym batch = m->shape.batch, row = sym_mul(m->shape.columns, m->features);
    vertex_id parts =
        add_sum_of_rows(g, *sum, sum->sources[0], sym_mul(batch, m->splits), m->shape.rows / m->splits, row);
    return add_sum_of_rows(g, *sum, parts, batch, m->splits, row);
}

static vertex_id sum_along_rows(rewriter *r, const vertex *sum, const sum_across_rows *m) {
    sym row = sym_mul(m->shape.rows, m->features);
    vertex_axis axes[3] = {{.extent = sym_mul(m->shape.batch, m->shape.columns), .stride = row}};
    vertex along = *sum;
    along.kept_rank = 1;
    if (m->features != 1) axes[along.kept_rank++] = (vertex_axis){.extent = m->features, .stride = 1};
    axes[along.kept_rank] = (vertex_axis){.extent = m->shape.rows, .stride = m->features};
    along.rank = along.kept_rank + 1;
    along.axes = axes;
    along.sources[0] = transpose_expression(r->graph, &r->transposed, sum->sources[0], m->shape, m->features);
    return graph_add_vertex(r->graph, &along);
}

static bool has_rule(const graph *g, plan_options options, const vertex *v) {
    return match_wide_padding(g, v, &(wide_padding){0}) || match_moved_sums(g, v, &(moved_sums){0}) ||
           cannot_sum_as_it_is(g, options, v, &(sum_across_rows){0}) || unpacking_match(g, v, &(unpacking){0});
}

static vertex_id apply_rules(rewriter *r, const vertex *v) {
    wide_padding padding;
    moved_sums moved;
    sum_across_rows sum;
    unpacking fields;
    if (unpacking_match(r->graph, v, &fields)) return unpacking_select(r->graph, v, &fields);
    if (match_wide_padding(r->graph, v, &padding)) return pad_before_widening(r->graph, v, &padding);
    if (match_moved_sums(r->graph, v, &moved)) return narrow_before_moving(r->graph, v->dtype, &moved);
    if (cannot_sum_as_it_is(r->graph, r->options, v, &sum))
        return sum.splits ? sum_in_splits(r->graph, v, &sum) : sum_along_rows(r, v, &sum);
    return graph_add_vertex(r->graph, v);
}

const graph *graph_rewrite(const graph *g, plan_options options, graph *rewritten) {
    size_t first = 0;
    while (first < g->vertices.count && !has_rule(g, options, &g->vertices.at[first])) first++;
    if (first == g->vertices.count) return g;

    rewriter r = {.graph = rewritten, .options = options};
    vertex_id *copies = ARENA_NEW(&rewritten->arena, vertex_id, g->vertices.count);
    for (size_t id = 0; id < g->vertices.count && !rewritten->arena.failed; id++) {
        vertex v = g->vertices.at[id];
        for (int i = 0; i < vertex_source_count(&v); i++) v.sources[i] = copies[v.sources[i]];
        rewritten->late_size_count = v.segment;
        rewritten->region = v.region;
        rewritten->label = v.label;
        copies[id] = apply_rules(&r, &v);
        if (!rewritten->arena.failed) rewritten->vertices.at[copies[id]].contiguous |= v.contiguous;
    }
    table_free(&r.transposed);
    return !rewritten->arena.failed && graph_copy_lists(rewritten, g, copies) ? rewritten : NULL;
}
