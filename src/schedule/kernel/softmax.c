/* Finds a kernel's online softmax; see kernel_softmax. For a stage that takes a row's maximum, it sorts all values by
 * how they depend on that maximum, and collects the sums whose terms depend on it only through exp(-shift). */
#include "schedule/kernel/softmax.h"

#include "schedule/kernel/rows.h"

typedef enum dependence {
    INDEPENDENT, /* of the maximum and of every later stage's result */
    SHIFT,       /* one value in a row, made from the maximum and independent values */
    SCALED,      /* an independent value times exp(-shift) */
    OTHER,
    DEPENDENCE_COUNT
} dependence;

typedef struct finder {
    const kernel *kernel;
    kernel_softmax softmax;
    dependence *of[KERNEL_MAX_STAGES]; /* by stage and value */
} finder;

static bool is_of_row(const finder *d, const kernel_value *v) { return !(v->axes & ~axes_below(d->kernel->row_axes)); }

static dependence dependence_of_load(const finder *d, int number, const kernel_value *v) {
    const dependence *of = d->of[number];
    if (v->operands[0] != NO_VALUE && of[v->operands[0]] != INDEPENDENT) return OTHER;
    for (int i = 0; i < v->access.term_count; i++)
        if (of[v->access.terms[i].index] != INDEPENDENT) return OTHER;
    value_id stored = NO_VALUE;
    int writer = kernel_writer(d->kernel, number, &v->access, &stored);
    if (writer != NO_STAGE && value_loads_columns(v)) return d->of[writer][stored];
    if (writer == d->softmax.maximum && is_of_row(d, v)) return SHIFT;
    return writer < d->softmax.maximum ? INDEPENDENT : OTHER;
}

/* The shift, if the value is exp(x - shift); else NO_VALUE. The composites write exp(-|x - shift|), which shows that
 * the exponent is not positive. It is the same value, under a running maximum too. */
static value_id shift_in(const finder *d, int number, const kernel_value *v) {
    if (!value_is_op(v, OP_EXP)) return NO_VALUE;
    const kernel_value *values = d->kernel->stages[number].values, *exponent = &values[v->operands[0]];
    if (value_is_op(exponent, OP_NEG) && value_is_op(&values[exponent->operands[0]], OP_ABS))
        exponent = &values[values[exponent->operands[0]].operands[0]];
    if (!value_is_op(exponent, OP_SUB) || d->of[number][exponent->operands[0]] != INDEPENDENT) return NO_VALUE;
    return d->of[number][exponent->operands[1]] == SHIFT ? exponent->operands[1] : NO_VALUE;
}

static bool is_zero(const kernel_value *v) {
    return v->kind == VALUE_CONST && scalar_to_double(v->bits, v->dtype) == 0;
}

/* A scaled value stays so through a product with an independent one, a cast between floats, and a select against 0. */
static dependence dependence_of_op(const finder *d, int number, const kernel_value *v) {
    dependence of[3] = {INDEPENDENT, INDEPENDENT, INDEPENDENT};
    int counts[DEPENDENCE_COUNT] = {0};
    for (int i = 0; i < op_table[v->op].arity; i++) counts[of[i] = d->of[number][v->operands[i]]]++;
    if (counts[OTHER] || (counts[SHIFT] && (counts[SCALED] || !is_of_row(d, v)))) return OTHER;
    if (!counts[SCALED]) return counts[SHIFT] ? SHIFT : INDEPENDENT;
    if (v->op == OP_MUL || (v->op == OP_CAST && dtype_is_float(v->dtype))) return counts[SCALED] == 1 ? SCALED : OTHER;
    if (v->op != OP_WHERE || of[0] != INDEPENDENT) return OTHER;
    for (int i = 1; i < 3; i++)
        if (of[i] != SCALED && !is_zero(&d->kernel->stages[number].values[v->operands[i]])) return OTHER;
    return SCALED;
}

/* Only the first exponential is taken for the softmax's. */
static dependence dependence_of(finder *d, int number, const kernel_value *v) {
    if (v->kind == VALUE_LOAD) return dependence_of_load(d, number, v);
    if (v->kind != VALUE_OP) return INDEPENDENT;
    value_id shift = d->softmax.shift == NO_VALUE ? shift_in(d, number, v) : NO_VALUE;
    if (shift == NO_VALUE) return dependence_of_op(d, number, v);
    d->softmax.exponentials = number;
    d->softmax.shift = shift;
    return SCALED;
}

static bool reduces_by(const kernel_stage *stage, op reduction) {
    return stage->kind == STAGE_REDUCE && stage->values[stage->reduction].op == reduction;
}

/* Rescaling changes the rounding, so the maximum must be a composite's own: it reads a transient scratch. */
static bool takes_composites_maximum(const kernel *k, const kernel_stage *stage) {
    if (!reduces_by(stage, OP_REDUCE_MAX) || stage->outer_count != k->row_axes) return false;
    for (const kernel_value *v = stage->values; v < stage->values + stage->value_count; v++)
        if (v->kind == VALUE_LOAD && v->access.scratch && k->scratches[v->access.number].transient) return true;
    return false;
}

static void follow_maximum(finder *d, int maximum) {
    d->softmax = (kernel_softmax){.maximum = maximum, .shift = NO_VALUE};
    for (int i = 0; i < d->kernel->stage_count; i++) {
        const kernel_stage *stage = &d->kernel->stages[i];
        for (value_id id = 0; id < stage->value_count; id++) d->of[i][id] = dependence_of(d, i, &stage->values[id]);
        if (reduces_by(stage, OP_SUM) && d->of[i][stage->values[stage->reduction].operands[0]] == SCALED)
            d->softmax.sums |= stage_bit(i);
    }
}

bool kernel_find_softmax(kernel *k, arena *temporary) {
    finder d = {.kernel = k};
    for (int i = 0; i < k->stage_count; i++) d.of[i] = ARENA_NEW(temporary, dependence, k->stages[i].value_count);
    if (temporary->failed) return false;
    for (int i = 0; i < k->stage_count && !d.softmax.sums; i++)
        if (takes_composites_maximum(k, &k->stages[i])) follow_maximum(&d, i);
    if (d.softmax.sums) k->softmax = d.softmax;
    return true;
}
