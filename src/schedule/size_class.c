/* Classes come in levels. In a level no extent exceeds its ceiling: 4096, 65536 and so on up to the bounds. That keeps
 * a kernel's scratch memory near what the call needs, however large the bounds are.
 *
 * The first levels also tell apart small extents of the row axes, which count the rows of a matrix product. With a
 * batch B and a length T, the first level is, in order:
 *
 *     B = 1, T = 1      B = 1, T <= 4     B = 1         B <= 4, T = 1     T = 1     B <= 2, T <= 2     any others
 */
#include "schedule/size_class.h"

#include "base/integers.h"

enum {
    FIRST_CEILING = 4096,
    CEILING_GROWTH = 16,
    LAST_DIVIDED_CEILING = FIRST_CEILING * CEILING_GROWTH,
    MAX_ROW_AXES = 3,    /* each doubles the classes */
    FEW_ROWS = 4,        /* up to here a product streams its other factor in place, rather than pack it */
    LARGE_FACTOR = 4096, /* in elements; a product with a smaller one costs less than a call does, in any plan */
};

typedef struct axis_use {
    int64_t bound; /* 0 if the graph does not depend on the axis */
    bool slides;   /* windows slide along it, as along an image's side, so it is seldom short */
} axis_use;

typedef struct classifier {
    arena *arena;
    LIST(const graph *) graphs; /* the function's, and all of its bodies */
    size_classes *classes;
    axis_use *uses;
    table seen;
    int32_t row_axes[MAX_ROW_AXES];
    int row_axis_count;
} classifier;

typedef enum size_role { ROLE_ANY, ROLE_SLIDES, ROLE_ROWS } size_role;

/* Notes each axis that the size depends on. The recursion is as deep as a sym, which is bounded. */
static void note_size(classifier *c, sym size, size_role role) {
    if (sym_is_constant(size)) return;
    const int64_t key[] = {size, role};
    int64_t *seen = size == SYM_INVALID ? NULL : table_insert(&c->seen, key, sizeof key, false);
    c->arena->failed |= !seen;
    if (!seen || *seen) return;
    *seen = true;
    sym_parts parts = sym_take_apart(size);
    if (parts.form != SYM_SYMBOL) {
        note_size(c, parts.a, role);
        note_size(c, parts.b, role);
    } else if (parts.a < c->classes->axis_count) {
        axis_use *use = &c->uses[parts.a];
        use->bound = sym_high(size);
        use->slides |= role == ROLE_SLIDES;
        if (role == ROLE_ROWS && !use->slides && use->bound > 1 && c->row_axis_count < MAX_ROW_AXES)
            c->row_axes[c->row_axis_count++] = (int32_t)parts.a;
    }
}

/* Whether a step along the axis stays within a fixed axis of the view: x[i + k] for k < 3. */
static bool slides(const vertex *view, const vertex_axis *axis) {
    for (const vertex_axis *window = view->axes; window < view->axes + view->rank; window++) {
        sym step;
        if (sym_is_constant(window->extent) && window->stride != 0 &&
            sym_divides(window->stride, axis->stride, &step) && step > 0 && step < window->extent)
            return true;
    }
    return false;
}

static void note_vertex(classifier *c, const vertex *v) {
    note_size(c, v->count, ROLE_ANY);
    for (const vertex_axis *axis = v->axes; axis < v->axes + v->rank; axis++)
        if (v->op == OP_VIEW && !sym_is_constant(axis->extent) && slides(v, axis))
            note_size(c, axis->extent, ROLE_SLIDES);
}

/* The rows are the axes along which a large factor of a sum of products is broadcast. */
static void note_rows(classifier *c, const graph *g, const vertex *sum, bool only_fixed_factors) {
    const vertex *product = sum->op == OP_SUM ? graph_vertex(g, sum->sources[0]) : NULL;
    for (int side = 0; product && product->op == OP_MUL && side < 2; side++) {
        const vertex *view = graph_vertex(g, product->sources[side]);
        if (view->op != OP_VIEW) continue;
        sym elements = graph_vertex(g, view->sources[0])->count;
        if (sym_high(elements) < LARGE_FACTOR || (only_fixed_factors && !sym_is_constant(elements))) continue;
        for (const vertex_axis *axis = view->axes; axis < view->axes + view->rank; axis++)
            if (axis->stride == 0) note_size(c, axis->extent, ROLE_ROWS);
    }
}

static void find_rows(classifier *c, bool only_fixed_factors) {
    for (const graph **g = c->graphs.at; g < c->graphs.at + c->graphs.count; g++)
        for (size_t i = 0; i < (*g)->vertices.count; i++) note_rows(c, *g, &(*g)->vertices.at[i], only_fixed_factors);
}

/* Where there are weights, the time goes to them; and so the length of a cache of keys is no row axis. */
static void find_axes(classifier *c, const graph *whole) {
    (void)LIST_PUSH_IN(c->arena, &c->graphs, whole);
    for (size_t number = 0; number < c->graphs.count; number++) {
        const graph *g = c->graphs.at[number];
        for (size_t i = 0; i < g->own_bodies.count; i++) (void)LIST_PUSH_IN(c->arena, &c->graphs, g->own_bodies.at[i]);
        for (size_t i = 0; i < g->vertices.count; i++) note_vertex(c, &g->vertices.at[i]);
    }
    find_rows(c, true);
    if (c->row_axis_count == 0) find_rows(c, false);
}

static bool contains(const size_class *outer, const extent_range *inner, int32_t axis_count) {
    for (int32_t i = 0; outer->axes && i < axis_count; i++)
        if (inner[i].low < outer->axes[i].low || inner[i].high > outer->axes[i].high) return false;
    return true;
}

/* Whether every call in the box would fail a guard. Its graph need not be valid then. */
static bool is_infeasible(classifier *c, const extent_range *box) {
    narrowing n = {.axes = box, .axis_count = c->classes->axis_count};
    bool fails = false;
    for (const graph **g = c->graphs.at; g < c->graphs.at + c->graphs.count; g++)
        for (const graph_guard *guard = (*g)->guards.at; guard < (*g)->guards.at + (*g)->guards.count; guard++)
            fails |= sym_lt(narrow_size(&n, guard->high), narrow_size(&n, guard->low));
    c->arena->failed |= n.failed;
    narrowing_free(&n);
    return fails;
}

/* The row axes in the set `ones` have extent 1, and the others at most `rows`. */
static void add_class(classifier *c, int64_t ceiling, unsigned ones, int64_t rows) {
    size_classes *classes = c->classes;
    extent_range *box = ARENA_NEW(c->arena, extent_range, classes->axis_count);
    if (!box) return;
    for (int32_t i = 0; i < classes->axis_count; i++)
        box[i] = (extent_range){0, c->uses[i].bound > ceiling ? ceiling : ANY_EXTENT};
    for (int i = 0; i < c->row_axis_count; i++) {
        int32_t axis = c->row_axes[i];
        if (rows < lesser(c->uses[axis].bound, ceiling)) box[axis].high = rows;
        if (ones >> i & 1) box[axis] = (extent_range){1, 1};
    }
    bool narrows = false;
    for (int32_t i = 0; i < classes->axis_count; i++) narrows |= box[i].high != ANY_EXTENT;
    for (size_t i = 0; i < classes->list.count; i++)
        narrows &= !contains(&classes->list.at[i], box, classes->axis_count);
    if (!narrows || is_infeasible(c, box)) return;
    (void)LIST_PUSH_IN(c->arena, &classes->list,
                       (size_class){box, ceiling > FIRST_CEILING ? ceiling / CEILING_GROWTH : -1});
}

/* A set of ones comes before its subsets. Few rows have a class where one axis counts them, or two do. */
static void add_level(classifier *c, int64_t ceiling) {
    int divided = ceiling <= LAST_DIVIDED_CEILING ? c->row_axis_count : 0;
    for (unsigned ones = 1U << divided; ones-- > 0;) {
        int others = divided - __builtin_popcount(ones);
        if (others == 1 || others == 2) add_class(c, ceiling, ones, FEW_ROWS / others);
        add_class(c, ceiling, ones, ceiling);
    }
}

bool size_classes_find(arena *a, const graph *g, int32_t axis_count, size_classes *classes) {
    *classes = (size_classes){.axis_count = axis_count};
    classifier c = {.arena = a, .classes = classes, .uses = ARENA_NEW(a, axis_use, axis_count)};
    if (a->failed) return false;
    if (axis_count > 0) find_axes(&c, g);
    table_free(&c.seen);
    int64_t largest = 0, floor = -1;
    for (int32_t i = 0; i < axis_count; i++) largest = greater(largest, c.uses[i].bound);
    for (int64_t ceiling = FIRST_CEILING; largest > 0; floor = ceiling, ceiling *= CEILING_GROWTH) {
        add_level(&c, ceiling);
        if (ceiling >= largest) break;
    }
    return LIST_PUSH_IN(a, &classes->list, (size_class){NULL, floor}) && !a->failed;
}

size_t size_class_of(const size_classes *classes, const int64_t *extents) {
    for (const size_class *c = classes->list.at;; c++) {
        int32_t i = 0;
        while (c->axes && i < classes->axis_count && extents[i] >= c->axes[i].low && extents[i] <= c->axes[i].high) i++;
        if (!c->axes || i == classes->axis_count) return (size_t)(c - classes->list.at);
    }
}

const graph *size_class_graph(const size_classes *classes, size_t number, const graph *g, graph *narrowed) {
    const extent_range *box = classes->list.at[number].axes;
    if (!box) return g;
    narrowing n = {.axes = box, .axis_count = classes->axis_count};
    bool ok = narrow_graph(&n, g, narrowed);
    narrowing_free(&n);
    return ok ? narrowed : NULL;
}
