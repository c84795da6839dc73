/* Random views, writes and pushes, with reads at random moments, against a model that does everything at once.
 *
 * The model has one array of cells, and a tensor is the list of the cells that its elements are. It only adds and
 * multiplies, modulo 2^64, so it serves for every integer dtype. TEST_SEED and TEST_RUNS choose the runs. */
#include "support.h"

#include <inttypes.h>

#define SLOTS 8
#define MOVES 50
#define MOST_RANK 4
#define MOST_ELEMENTS 1200

typedef struct model {
    ty_tensor *tensor;
    ty_dims shape;
    bool may_overlap; /* a write through it may be refused */
    int cells[MOST_ELEMENTS];
} model;

static uint64_t cells[MOVES * 8 * MOST_ELEMENTS];
static int cell_count;
static model slots[SLOTS];
static uint64_t seed, random_state;
static ty_dtype dtype;

static int below(int64_t limit) { return (int)random_below(&random_state, limit); }
static int size_of(const model *m) { return (int)count_of(m->shape); }
static model *any_slot(void) { return &slots[below(SLOTS)]; }

/* The elements that one step along the axis passes. */
static int inner_size(const ty_dims *shape, int axis) {
    int size = 1;
    for (int i = axis + 1; i < shape->rank; i++) size *= (int)shape->at[i];
    return size;
}

static model new_cells(ty_tensor *tensor, ty_dims shape) {
    model m = {.tensor = tensor, .shape = shape};
    for (int i = 0; i < size_of(&m); i++) cells[m.cells[i] = cell_count++] = 0;
    return m;
}

static model copy_of(const model *x, ty_tensor *tensor) {
    model m = new_cells(tensor, x->shape);
    for (int i = 0; i < size_of(x); i++) cells[m.cells[i]] = cells[x->cells[i]];
    return m;
}

static model new_input(ty_dims shape) {
    model m = new_cells(NULL, shape);
    double values[MOST_ELEMENTS];
    for (int i = 0; i < size_of(&m); i++) values[i] = (double)(cells[m.cells[i]] = (uint64_t)below(100));
    m.tensor = tensor_from_doubles(dtype, shape, values, (size_t)size_of(&m));
    return m;
}

static model any_input(void) {
    static const int64_t extents[] = {1, 2, 3, 4, 4, 6, 6, 10};
    ty_dims shape = {.rank = 1 + below(3)};
    for (int i = 0; i < shape.rank; i++) shape.at[i] = extents[below(LENGTH_OF(extents))];
    if (shape.rank < 3 && below(4) == 0) shape.at[below(shape.rank)] = 70;
    return new_input(shape);
}

/* A view in terms of its base's row-major positions. */
typedef struct walk {
    ty_dims shape, steps;
    int64_t start;
} walk;

static walk whole(const model *x) {
    walk w = {.shape = x->shape};
    for (int i = 0; i < x->shape.rank; i++) w.steps.at[i] = inner_size(&x->shape, i);
    return w;
}

static model view_of(const model *x, ty_tensor *tensor, const walk *w) {
    model m = {.tensor = tensor, .shape = w->shape, .may_overlap = x->may_overlap};
    for (int i = 0; i < size_of(&m); i++) {
        int64_t position = w->start;
        for (int axis = 0; axis < w->shape.rank; axis++)
            position += i / inner_size(&w->shape, axis) % w->shape.at[axis] * w->steps.at[axis];
        m.cells[i] = x->cells[position];
    }
    return m;
}

static model sliced(const model *x, int axis, int start, int count, int step) {
    walk w = whole(x);
    w.start = start * w.steps.at[axis];
    w.shape.at[axis] = count;
    w.steps.at[axis] *= step;
    int stop = start + count * step;
    return view_of(x, ty_slice(x->tensor, axis, start, stop < 0 ? TY_END : stop, step), &w);
}

static model any_slice(const model *x) {
    int axis = below(x->shape.rank), extent = (int)x->shape.at[axis], start = below(extent), step = 1 + below(2);
    if (below(4) == 0) return sliced(x, axis, start, 1 + below(start / step + 1), -step);
    return sliced(x, axis, start, 1 + below((extent - 1 - start) / step + 1), step);
}

static model transposed(const model *x, int a, int b) {
    walk w = whole(x), old = w;
    w.shape.at[a] = old.shape.at[b];
    w.shape.at[b] = old.shape.at[a];
    w.steps.at[a] = old.steps.at[b];
    w.steps.at[b] = old.steps.at[a];
    return view_of(x, ty_transpose(x->tensor, a, b), &w);
}

static model reshaped(const model *x, ty_dims shape) {
    ty_tensor *tensor = ty_reshape(x->tensor, shape);
    model m = ty_check(ty_view(x->tensor, shape)) == TY_OK ? *x : copy_of(x, NULL);
    m.tensor = tensor;
    m.shape = shape;
    return m;
}

static model any_reshape(const model *x) {
    int rows = 1 + below(8);
    while (size_of(x) % rows != 0) rows--;
    return reshaped(x, below(3) == 0 ? TY_DIMS(size_of(x)) : TY_DIMS(rows, size_of(x) / rows));
}

static model unfolded(const model *x) {
    walk w = whole(x);
    int axis = below(x->shape.rank), size = 1 + below(x->shape.at[axis] < 3 ? 1 : 3), step = 1 + below(3);
    w.shape.at[axis] = (x->shape.at[axis] - size) / step + 1;
    w.shape.at[w.shape.rank] = size;
    w.steps.at[w.shape.rank++] = w.steps.at[axis];
    w.steps.at[axis] *= step;
    if (w.shape.rank > MOST_RANK || count_of(w.shape) > MOST_ELEMENTS) return *x;
    model m = view_of(x, ty_unfold(x->tensor, axis, size, step), &w);
    m.may_overlap |= step < size;
    return m;
}

static model any_view(const model *x) {
    switch (below(8)) {
    case 0:
    case 1: return transposed(x, below(x->shape.rank), below(x->shape.rank));
    case 2:
    case 3: return any_reshape(x);
    case 4: return unfolded(x);
    default: return any_slice(x);
    }
}

/* Values of x's shape, often from its own cells in another order. */
static model source_for(const model *x) {
    int axis = below(x->shape.rank), last = (int)x->shape.at[axis] - 1;
    if (below(4) == 0) return sliced(x, axis, last, last + 1, -1);
    for (int i = below(SLOTS); i < SLOTS; i++) {
        if (size_of(&slots[i]) < size_of(x)) continue;
        model flat = reshaped(&slots[i], TY_DIMS(size_of(&slots[i])));
        model part = sliced(&flat, 0, below(size_of(&flat) - size_of(x) + 1), size_of(x), 1);
        return reshaped(&part, x->shape);
    }
    return new_input(x->shape);
}

/* Each element becomes the sum of its line, or of the line up to it. */
static model summed(const model *x, bool running) {
    int axis = below(x->shape.rank), inner = inner_size(&x->shape, axis), extent = (int)x->shape.at[axis];
    ty_tensor *sums = running ? ty_cumsum(x->tensor, axis) : ty_sum(x->tensor, TY_DIMS(axis), true);
    model m = new_cells(ty_clone(ty_expand(ty_cast(sums, dtype), x->shape)), x->shape);
    for (int i = 0; i < size_of(x); i++) {
        int position = i / inner % extent;
        for (int j = 0; j < (running ? position + 1 : extent); j++)
            cells[m.cells[i]] += cells[x->cells[i + (j - position) * inner]];
    }
    return m;
}

static model any_result(const model *x) {
    int kind = below(6);
    if (kind == 0) return copy_of(x, ty_clone(x->tensor));
    if (kind <= 2) return summed(x, kind == 2);
    model y = source_for(x), m = copy_of(x, ty_add(ty_mul(x->tensor, ty_int(3)), y.tensor));
    for (int i = 0; i < size_of(x); i++) cells[m.cells[i]] = 3 * cells[m.cells[i]] + cells[y.cells[i]];
    return m;
}

typedef enum write_kind { WRITE_COPY, WRITE_ADD, WRITE_MUL, WRITE_ROWS, WRITE_ADD_ROWS, WRITE_KINDS } write_kind;

typedef struct any_write {
    write_kind kind;
    int axis;
    int64_t rows[MOST_ELEMENTS];
    ty_tensor *destination, *source, *index;
} any_write;

static ty_status write_body(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)in, (void)out;
    const any_write *w = user;
    switch (w->kind) {
    case WRITE_COPY: return ty_copy_(w->destination, w->source);
    case WRITE_ADD: return ty_add_(w->destination, w->source);
    case WRITE_MUL: return ty_mul_(w->destination, w->source);
    case WRITE_ROWS: return ty_index_copy_(w->destination, w->axis, w->index, w->source);
    default: return ty_index_add_(w->destination, w->axis, w->index, w->source);
    }
}

/* The whole source is read before anything is written. */
static void model_write(const any_write *w, const model *x, const model *source) {
    uint64_t values[MOST_ELEMENTS];
    int inner = inner_size(&x->shape, w->axis), extent = (int)x->shape.at[w->axis];
    for (int i = 0; i < size_of(x); i++) values[i] = cells[source->cells[i]];
    for (int i = 0; i < size_of(x); i++) {
        int row = i / inner % extent, moved = w->kind >= WRITE_ROWS ? (int)w->rows[row] - row : 0;
        uint64_t *cell = &cells[x->cells[i + moved * inner]];
        bool adds = w->kind == WRITE_ADD || w->kind == WRITE_ADD_ROWS;
        *cell = w->kind == WRITE_MUL ? *cell * values[i] : adds ? *cell + values[i] : values[i];
    }
}

/* Directly, or by calls of a compiled function that captures the tensors. One with a bad index must change nothing. */
static void write_through(const model *x) {
    if (x->may_overlap) return;
    model source = source_for(x);
    any_write w = {(write_kind)below(WRITE_KINDS), below(x->shape.rank), {0}, x->tensor, source.tensor, NULL};
    int64_t extent = x->shape.at[w.axis];
    for (int i = 0; i < extent; i++) w.rows[i] = below(extent);
    bool bad = w.kind >= WRITE_ROWS && below(4) == 0;
    if (bad) w.rows[below(extent)] = extent;
    w.index = ty_neg(ty_neg(tensor_from_integers(w.rows, (size_t)extent)));
    /* In a trace a growable's length is a symbol, which no fixed shape matches. */
    bool traceable = ty_growable_axis(w.destination) < 0 && ty_growable_axis(w.source) < 0;
    ty_function *f = below(5) == 0 && traceable ? ty_compile(write_body, &w, 0, 0, NULL) : NULL;
    for (int calls = f ? 2 : 1; calls > 0; calls--) {
        ty_status status = f ? ty_call(f, NULL, 0, NULL, 0) : write_body(NULL, NULL, &w);
        if (bad) {
            assert_int_equal(status, TY_ERROR_INDEX);
            continue;
        }
        expect_ok(status);
        model_write(&w, x, &source);
    }
    ty_function_free(f);
}

static model growable_from(const model *x) {
    ty_growable_options options = ty_growable_defaults();
    options.rows = x->tensor;
    return copy_of(x, ty_growable(x->shape, below(x->shape.rank), dtype, &options));
}

/* Pushes one of the tensor's own rows, changed. */
static void push_onto(model *x) {
    int axis = ty_growable_axis(x->tensor), extent = (int)x->shape.at[axis], inner = inner_size(&x->shape, axis);
    if (size_of(x) / extent * (extent + 1) > MOST_ELEMENTS) return;
    model old = *x, row = sliced(x, axis, below(extent), 1, 1), pushed = any_result(&row);
    expect_ok(ty_push(x->tensor, pushed.tensor));
    pushed = copy_of(&pushed, NULL);
    x->shape.at[axis]++;
    for (int i = 0, from_old = 0, from_row = 0; i < size_of(x); i++)
        x->cells[i] = i / inner % (extent + 1) < extent ? old.cells[from_old++] : pushed.cells[from_row++];
}

static void check(const model *x) {
    uint64_t found[MOST_ELEMENTS], mask = UINT64_MAX >> (64 - 8 * ty_dtype_size(dtype));
    expect_shape(x->tensor, x->shape);
    expect_ok(ty_read(x->tensor, found, (size_t)size_of(x) * sizeof *found, TY_U64));
    for (int i = 0; i < size_of(x); i++) assert_int_equal(found[i] & mask, cells[x->cells[i]] & mask);
}

/* No two slots hold one handle, since a push changes the handle's shape. */
static void keep(model *slot, model m) {
    for (int i = 0; i < SLOTS; i++)
        if (slots[i].tensor == m.tensor) return;
    ty_retain(m.tensor);
    ty_release(slot->tensor);
    *slot = m;
}

static void move(void) {
    model *x = any_slot();
    int kind = below(20);
    if (kind < 8 && ty_growable_axis(x->tensor) >= 0 && below(2) == 0) {
        push_onto(x);
    } else if (kind < 3) {
        write_through(x);
    } else if (kind < 7) {
        model view = any_view(x);
        write_through(&view);
    } else if (kind < 11) {
        keep(any_slot(), any_view(x));
    } else if (kind < 15) {
        keep(any_slot(), any_result(x));
    } else if (kind == 15) {
        keep(any_slot(), below(2) ? any_input() : growable_from(x));
    } else if (kind == 16) {
        expect_ok(ty_eval((ty_tensor *[]){x->tensor, any_slot()->tensor, any_slot()->tensor}, 3));
    } else {
        check(x);
    }
}

static void empty_slots(void) {
    for (int i = 0; i < SLOTS; i++) ty_keep(&slots[i].tensor, NULL);
}

static void run(void) {
    random_state = seed;
    cell_count = 0;
    dtype = (ty_dtype[]){TY_I32, TY_I32, TY_I64, TY_U8}[below(4)];
    for (int i = 0; i < SLOTS + MOVES; i++) {
        ty_scope scope = ty_scope_open();
        if (i < SLOTS) keep(&slots[i], i < 3 ? any_input() : any_slice(&slots[below(i)]));
        if (i >= SLOTS) move();
        ty_scope_close(scope);
    }
    for (int i = 0, first = below(SLOTS); i < SLOTS; i++) check(&slots[(first + i) % SLOTS]);
    empty_slots();
}

static int report_seed(void **state) {
    if (seed != 0) print_error("stopped at seed %" PRIu64 "\n", seed);
    empty_slots();
    return support_teardown(state);
}

TEST_WITH(random_writes_match_an_eager_model, support_setup, report_seed) {
    uint64_t first = (uint64_t)environment_number("TEST_SEED", environment_number("TARRY_EAGER", 1) ? 1 : 1000);
    for (seed = first; seed < first + (uint64_t)environment_number("TEST_RUNS", 20); seed++) run();
    seed = 0;
}
