#include "backends/codegen/gpu/columns.h"

#include <math.h>

static bool is_column_scratch(const kernel_access *access) { return access->scratch && access->term_count > 0; }

static bool is_plain_column(const kernel_value *v) {
    return v->kind == VALUE_LOAD && v->operands[0] == NO_VALUE && is_column_scratch(&v->access);
}

static bool same_size(const kernel_value *a, const kernel_value *b) {
    return a->kind == b->kind && (a->kind == VALUE_CONST ? a->bits == b->bits : a->number == b->number);
}

/* The axes that index a scratch, if they are one or two and go through it in row-major order; else 0. */
static axis_set scratch_axes(const kernel_stage *stage, const kernel_access *access) {
    axis_set axes = 0;
    for (int i = 0; i < access->term_count; i++) {
        const kernel_value *index = &stage->values[access->terms[i].index];
        if (index->kind != VALUE_AXIS || axes & index->axes) return 0;
        axes |= index->axes;
    }
    int last = last_axis(axes);
    if (access->term_count > 2 || !access_is_dense(stage, access, last)) return 0;
    for (const kernel_term *term = access->terms; term < access->terms + access->term_count; term++)
        if (stage->values[term->index].number != last &&
            !same_size(&stage->values[term->stride], &stage->values[stage->axes[last].extent]))
            return 0;
    return axes;
}

/* Requires all of a stage's accesses to column scratches to have the same axes. */
static bool agrees(const kernel *k, const kernel_stage *stage, const kernel_access *access, axis_set *axes) {
    if (!is_column_scratch(access)) return !access->scratch || k->scratches[access->number].row_elements <= 1;
    axis_set own = scratch_axes(stage, access);
    if (*axes == 0) *axes = own;
    return own != 0 && own == *axes;
}

static bool find_role(const kernel *k, const kernel_stage *stage, role *r, axis_set *axes) {
    int to_columns = 0;
    for (value_id id = 0; id < stage->value_count; id++)
        if (stage->values[id].kind == VALUE_LOAD && !agrees(k, stage, &stage->values[id].access, axes)) return false;
    for (int i = 0; i < stage->store_count; i++) {
        if (!agrees(k, stage, &stage->stores[i].access, axes)) return false;
        to_columns += is_column_scratch(&stage->stores[i].access);
    }
    *r = *axes == 0 ? ROLE_PLAIN : *axes == inner_axes(stage) ? ROLE_CARRIER : to_columns ? ROLE_PRODUCER : ROLE_WRITER;
    if (stage->kind != STAGE_MAP && stage->kind != STAGE_REDUCE) return false;
    if (*r == ROLE_PRODUCER && to_columns < stage->store_count) return false;
    return *r == ROLE_PLAIN || *r == ROLE_CARRIER || *axes == (outer_axes(stage) & ~axes_below(k->row_axes));
}

/* Whether one stage stores to the scratch or argument. */
static bool stores_to(const kernel_stage *stage, const kernel_access *access) {
    for (const kernel_store *s = stage->stores; s < stage->stores + stage->store_count; s++)
        if (s->access.scratch == access->scratch && s->access.number == access->number) return true;
    return false;
}

/* The last stage before `reader` that stores what the access reads, or NO_STAGE. */
static int writer_of(const kernel *k, int reader, const kernel_access *access) {
    int writer = reader - 1;
    while (writer > NO_STAGE && !stores_to(&k->stages[writer], access)) writer--;
    return writer;
}

bool columns_find(columns *c, const kernel *k) {
    *c = (columns){.kernel = k};
    if (k->stage_count > COLUMNS_MOST_STAGES) return false;
    for (int i = 0; i < k->stage_count; i++) {
        const kernel_stage *stage = &k->stages[i];
        if (!find_role(k, stage, &c->roles[i], &c->axes[i])) return false;
        /* A chunk that is computed again must come out the same. */
        for (int j = 0; j < stage->store_count; j++)
            if (writer_of(k, i, &stage->stores[j].access) != NO_STAGE) return false;
    }
    return true;
}

/* Works out a small fact about every value of the column stages, and passes it on through the column scratches. */
typedef struct inference {
    const columns *columns;
    walk *walk;
    int first;
    uint8_t *facts[COLUMNS_MOST_STAGES];
} inference;

typedef uint8_t (*rule)(inference *in, int stage, value_id id);

static const kernel_stage *stage_of(const inference *in, int stage) { return &in->columns->kernel->stages[stage]; }

static void infer(inference *in, rule r) {
    const kernel *k = in->columns->kernel;
    for (int i = 0; i < k->stage_count; i++) {
        for (value_id id = 0; id < k->stages[i].value_count; id++) {
            const kernel_value *v = &k->stages[i].values[id];
            int writer = is_plain_column(v) ? writer_of(k, i, &v->access) : NO_STAGE;
            in->facts[i][id] = r(in, i, id);
            for (int j = 0; writer != NO_STAGE && j < k->stages[writer].store_count; j++)
                if (k->stages[writer].stores[j].access.number == v->access.number)
                    in->facts[i][id] = in->facts[writer][k->stages[writer].stores[j].value];
        }
    }
}

static bool is_op(const kernel_value *v, op o) { return v->kind == VALUE_OP && v->op == o; }

static bool is_number(const kernel_value *v, double number) {
    return v->kind == VALUE_CONST && dtype_is_float(v->dtype) && scalar_to_double(v->bits, v->dtype) == number;
}

/* Whether a value can be had during the walk: as it is, as a multiple of exp(-peak), or not at all. Of the last, those
 * that have one value in a row and wait for the maximum alone may be the peak. */
enum { READY, SCALED, WAITING, PEAK };

static bool first_finds_maximum(const inference *in) {
    const kernel_stage *first = stage_of(in, in->first);
    return in->columns->roles[in->first] == ROLE_CARRIER && first->outer_count == in->columns->kernel->row_axes &&
           first->values[first->reduction].op == OP_REDUCE_MAX;
}

static bool is_of_row(const inference *in, const kernel_value *v) {
    return !(v->axes & ~axes_below(in->columns->kernel->row_axes));
}

static uint8_t readiness_of_load(const inference *in, int stage, const kernel_value *v) {
    const uint8_t *facts = in->facts[stage];
    bool ready = v->operands[0] == NO_VALUE || facts[v->operands[0]] == READY;
    for (int i = 0; i < v->access.term_count; i++) ready &= facts[v->access.terms[i].index] == READY;
    int writer = writer_of(in->columns->kernel, stage, &v->access);
    if (ready && writer == in->first && is_of_row(in, v) && first_finds_maximum(in)) return PEAK;
    return ready && writer < in->first ? READY : WAITING;
}

/* The peak, if the value is exp(x - peak); else NO_VALUE. Composites write -|x - peak| to show that the exponent is not
 * positive, which is as true of a running peak. */
static value_id peak_in(const inference *in, int stage, const kernel_value *v) {
    if (!is_op(v, OP_EXP)) return NO_VALUE;
    const kernel_value *values = stage_of(in, stage)->values, *exponent = &values[v->operands[0]];
    if (is_op(exponent, OP_NEG) && is_op(&values[exponent->operands[0]], OP_ABS))
        exponent = &values[values[exponent->operands[0]].operands[0]];
    if (!is_op(exponent, OP_SUB) || in->facts[stage][exponent->operands[0]] != READY) return NO_VALUE;
    return in->facts[stage][exponent->operands[1]] == PEAK ? exponent->operands[1] : NO_VALUE;
}

static uint8_t readiness(inference *in, int stage, value_id id) {
    const kernel_value *values = stage_of(in, stage)->values, *v = &values[id];
    if (v->kind == VALUE_LOAD) return readiness_of_load(in, stage, v);
    if (v->kind != VALUE_OP) return READY;
    if (in->walk->peak.stage == NO_STAGE && peak_in(in, stage, v) != NO_VALUE) {
        in->walk->peak = (value_of_stage){stage, peak_in(in, stage, v)};
        return SCALED;
    }
    int of[3] = {READY, READY, READY}, counts[PEAK + 1] = {0};
    for (int i = 0; i < op_table[v->op].arity; i++) counts[of[i] = in->facts[stage][v->operands[i]]]++;
    if (counts[WAITING] || (counts[PEAK] && (counts[SCALED] || !is_of_row(in, v)))) return WAITING;
    if (!counts[SCALED]) return counts[PEAK] ? PEAK : READY;
    if (v->op == OP_MUL || (v->op == OP_CAST && dtype_is_float(v->dtype)))
        return counts[SCALED] == 1 ? SCALED : WAITING;
    if (v->op != OP_WHERE || of[0] != READY) return WAITING;
    for (int i = 1; i < 3; i++)
        if (of[i] != SCALED && !is_number(&values[v->operands[i]], 0)) return WAITING;
    return SCALED;
}

/* That of all that a consumer takes in during the walk. */
static int consumer_readiness(const inference *in, int stage) {
    const kernel_stage *s = stage_of(in, stage);
    if (in->columns->roles[stage] == ROLE_CARRIER) {
        const kernel_value *fold = &s->values[s->reduction];
        int fact = in->facts[stage][fold->operands[0]];
        return fact == READY || (fact == SCALED && fold->op == OP_SUM) ? fact : WAITING;
    }
    for (value_id id = 0; id < s->value_count; id++)
        if (in->facts[stage][id] != READY) return WAITING;
    return READY;
}

static void add_producers(const inference *in) {
    const kernel *k = in->columns->kernel;
    for (int i = k->stage_count - 1; i >= 0; i--) {
        for (value_id id = 0; in->walk->stages >> i & 1 && id < k->stages[i].value_count; id++) {
            const kernel_value *v = &k->stages[i].values[id];
            int writer =
                v->kind == VALUE_LOAD && is_column_scratch(&v->access) ? writer_of(k, i, &v->access) : NO_STAGE;
            if (writer != NO_STAGE) in->walk->stages |= 1U << writer;
        }
    }
}

/* What a value is where the walk's comparisons are false, taking all that is not known to be finite. */
enum { UNKNOWN, ZERO, MINUS_INFINITY };

static uint8_t when_hidden(inference *in, int stage, value_id id) {
    const kernel_value *v = &stage_of(in, stage)->values[id];
    if (v->kind != VALUE_OP) return is_number(v, 0) ? ZERO : is_number(v, -INFINITY) ? MINUS_INFINITY : UNKNOWN;
    uint8_t of[3] = {UNKNOWN, UNKNOWN, UNKNOWN};
    for (int i = 0; i < op_table[v->op].arity; i++) of[i] = in->facts[stage][v->operands[i]];
    bool is_hidden = false;
    for (int i = 0; i < in->walk->comparison_count; i++)
        is_hidden |= stage == in->walk->comparisons[i].stage && v->operands[0] == in->walk->comparisons[i].id;
    switch (v->op) {
    case OP_WHERE: return is_hidden || of[1] == of[2] ? of[2] : UNKNOWN;
    case OP_CAST: return dtype_is_float(v->dtype) ? of[0] : UNKNOWN;
    case OP_SUB: return of[0] == MINUS_INFINITY && of[1] == UNKNOWN ? MINUS_INFINITY : UNKNOWN;
    case OP_EXP: return of[0] == MINUS_INFINITY ? ZERO : UNKNOWN;
    case OP_MUL: return of[0] == ZERO || of[1] == ZERO ? ZERO : UNKNOWN;
    default: return UNKNOWN;
    }
}

static bool hidden_chunks_add_nothing(inference *in) {
    infer(in, when_hidden);
    for (int i = 0; i < in->columns->kernel->stage_count; i++) {
        if (!(in->walk->stages >> i & 1) || in->columns->roles[i] == ROLE_PRODUCER) continue;
        if (in->columns->roles[i] == ROLE_WRITER) return false;
        const kernel_value *fold = &stage_of(in, i)->values[stage_of(in, i)->reduction];
        int fact = in->facts[i][fold->operands[0]];
        if (!(fold->op == OP_SUM && fact == ZERO) && !(fold->op == OP_REDUCE_MAX && fact == MINUS_INFINITY))
            return false;
    }
    return true;
}

/* Of values that change by even steps with the row and the column, so that the corners of a chunk tell all. */
static bool compares_positions(const kernel_stage *s, const kernel_value *v, axis_set axes) {
    if ((!is_op(v, OP_LE) && !is_op(v, OP_LT)) || !v->axes) return false;
    for (int i = 0; i < 2; i++) {
        stride_sets side = s->strides[v->operands[i]];
        if (s->values[v->operands[i]].dtype != TY_I64 || side.varies & ~(side.linear & axes)) return false;
    }
    return true;
}

static bool find_comparisons(inference *in) {
    const kernel *k = in->columns->kernel;
    walk *w = in->walk;
    for (int i = 0; i < k->stage_count; i++) {
        if (!(w->stages >> i & 1)) continue;
        for (value_id id = 0; id < k->stages[i].value_count && w->comparison_count < MOST_COMPARISONS; id++)
            if (compares_positions(&k->stages[i], &k->stages[i].values[id],
                                   axes_below(k->row_axes) | in->columns->axes[i]))
                w->comparisons[w->comparison_count++] = (value_of_stage){i, id};
    }
    if (!hidden_chunks_add_nothing(in)) w->comparison_count = 0;
    return true;
}

bool walk_plan(walk *s, const columns *c, int first, stage_set walked, arena *a) {
    const kernel *k = c->kernel;
    inference in = {.columns = c, .walk = s, .first = first};
    *s = (walk){.stages = 1U << first, .peak.stage = NO_STAGE};
    for (int i = 0; i < k->stage_count; i++) in.facts[i] = ARENA_NEW(a, uint8_t, k->stages[i].value_count);
    if (a->failed) return false;
    infer(&in, readiness);
    for (int i = first + 1; i < k->stage_count; i++) {
        int fact = c->roles[i] < ROLE_WRITER || walked >> i & 1 ? WAITING : consumer_readiness(&in, i);
        s->stages |= (stage_set)(fact != WAITING) << i;
        s->rescaled |= (stage_set)(fact == SCALED) << i;
    }
    add_producers(&in);
    return find_comparisons(&in);
}
