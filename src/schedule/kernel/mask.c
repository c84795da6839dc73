/* Finds what each stage of a kernel of rows may skip: causal attention then does half of the work.
 *
 * A forward pass finds the values that are a known constant wherever some comparisons of positions are false. Such a
 * value starts at where(j <= i, x, constant), and survives casts and a trip through a scratch. A reduction is masked if
 * that constant is its identity. A backward pass then masks each stage that only fills scratches for masked stages.
 *
 * That much is exact. Arithmetic is not: 0 * x is NaN for an infinite x. So the constant survives arithmetic only once
 * it has been through a transient scratch, whose composite lets the other operand be taken as finite. */
#include "schedule/kernel/mask.h"

#include "schedule/kernel/analysis.h"
#include "schedule/kernel/rows.h"

#include <math.h>

/* Where `mask` hides a column, the value is `hidden`. Nothing is known if the mask has no columns. */
typedef struct fact {
    kernel_mask mask;
    scalar hidden;
    bool relaxed; /* it came through a transient scratch */
} fact;

typedef struct finder {
    const kernel *kernel;
    int number; /* of the stage in hand */
    const kernel_stage *stage;
    fact *values, *scratches;
} finder;

/* The axes other than the rows' along which a comparison of linear i64s varies. Any other value gives none. */
static axis_set columns_compared(const finder *d, const kernel_value *v) {
    if (!value_is_op(v, OP_LT) && !value_is_op(v, OP_LE)) return 0;
    stride_sets both = strides_of_sum(d->stage->strides[v->operands[0]], d->stage->strides[v->operands[1]]);
    return both.linear == both.varies ? both.varies & ~axes_below(d->kernel->row_axes) : 0;
}

/* Collects the comparisons of a conjunction. Leaving one out only hides less, so those on other columns than the first
 * are dropped. `budget` bounds the walk, since the ANDs may share operands. */
static void add_comparisons(const finder *d, value_id id, kernel_mask *mask, int *budget) {
    const kernel_value *v = &d->stage->values[id];
    for (int i = 0; i < 2 && value_is_op(v, OP_AND) && --*budget > 0; i++)
        add_comparisons(d, v->operands[i], mask, budget);
    axis_set columns = columns_compared(d, v);
    if (!columns || (mask->columns && mask->columns != columns) || mask->comparison_count == MASK_MAX_COMPARISONS)
        return;
    mask->source = d->number;
    mask->columns = mask->source_columns = columns;
    mask->comparisons[mask->comparison_count++] = id;
}

static fact fact_of_where(const finder *d, const kernel_value *v) {
    const kernel_value *otherwise = &d->stage->values[v->operands[2]];
    fact f = {.hidden = otherwise->bits};
    int budget = 8 * MASK_MAX_COMPARISONS;
    if (otherwise->kind == VALUE_CONST) add_comparisons(d, v->operands[0], &f.mask, &budget);
    return f;
}

static bool is_relaxed(fact f, ty_dtype dtype, double hidden) {
    return f.mask.columns && f.relaxed && dtype_is_float(dtype) && f.hidden == scalar_from_double(hidden, dtype);
}

static fact fact_of_op(const finder *d, const kernel_value *v) {
    const fact unknown = {0};
    fact a = d->values[v->operands[0]];
    switch (v->op) {
    case OP_WHERE: return fact_of_where(d, v);
    case OP_CAST: a.hidden = scalar_cast(a.hidden, d->stage->values[v->operands[0]].dtype, v->dtype); return a;
    case OP_MUL:
        if (is_relaxed(d->values[v->operands[1]], v->dtype, 0)) return d->values[v->operands[1]];
        return is_relaxed(a, v->dtype, 0) ? a : unknown;
    case OP_SUB: return is_relaxed(a, v->dtype, -INFINITY) && !d->values[v->operands[1]].mask.columns ? a : unknown;
    case OP_EXP: return is_relaxed(a, v->dtype, -INFINITY) ? (fact){a.mask, 0, true} : unknown;
    default: return unknown;
    }
}

static fact fact_of(const finder *d, const kernel_value *v) {
    if (v->kind == VALUE_OP) return fact_of_op(d, v);
    if (!value_loads_columns(v)) return (fact){0};
    fact f = d->scratches[v->access.number];
    if (f.mask.columns) f.mask.columns = access_columns(d->stage, &v->access);
    return f;
}

/* A scratch keeps a fact if its columns are the mask's. In the stage that compares, they may be more. */
static fact fact_of_store(const finder *d, const kernel_store *store) {
    fact f = d->values[store->value];
    axis_set columns = access_columns(d->stage, &store->access);
    if (f.mask.columns && f.mask.source == d->number && !(f.mask.columns & ~columns))
        f.mask.columns = f.mask.source_columns = columns;
    f.relaxed = d->kernel->scratches[store->access.number].transient;
    return f.mask.columns == columns ? f : (fact){0};
}

/* Only terms may be skipped, never results. Those of a stage that sums over the rows are stored after its last row. */
static kernel_mask mask_of_terms(const finder *d) {
    const kernel_stage *stage = d->stage;
    if (stage->kind != STAGE_REDUCE) return (kernel_mask){0};
    const kernel_value *reduction = &stage->values[stage->reduction];
    fact terms = d->values[reduction->operands[0]];
    bool adds_nothing =
        !op_gives_positions(reduction->op) && terms.hidden == scalar_identity(reduction->op, reduction->dtype);
    axis_set may_skip = stage->sums_rows ? ~axes_below(d->kernel->row_axes) : inner_axes(stage);
    bool hides_terms = terms.mask.columns && !(terms.mask.columns & ~may_skip);
    return adds_nothing && hides_terms ? terms.mask : (kernel_mask){0};
}

/* Adds the stages that load the scratch. Gives false unless each loads it only at the columns that it does not skip. */
static bool add_masked_readers(const kernel *k, int writer, int32_t scratch, stage_set *readers) {
    for (int i = writer + 1; i < k->stage_count; i++) {
        const kernel_stage *reader = &k->stages[i];
        for (const kernel_value *v = reader->values; v < reader->values + reader->value_count; v++) {
            if (v->kind != VALUE_LOAD || !v->access.scratch || v->access.number != scratch) continue;
            if (!reader->mask.columns || access_columns(reader, &v->access) != reader->mask.columns) return false;
            *readers |= stage_bit(i);
        }
    }
    return true;
}

static kernel_mask mask_of_readers(const kernel *k, int number) {
    const kernel_stage *stage = &k->stages[number];
    const kernel_mask none = {0};
    kernel_mask mask = none;
    if (stage->kind != STAGE_MAP && stage->kind != STAGE_REDUCE) return none;
    for (const kernel_store *store = stage->stores; store < stage->stores + stage->store_count; store++) {
        axis_set columns = access_columns(stage, &store->access);
        if (!columns || (mask.columns && mask.columns != columns)) return none;
        mask.columns = columns;
        if (!add_masked_readers(k, number, store->access.number, &mask.readers)) return none;
    }
    return mask.readers ? mask : none;
}

bool kernel_find_masks(kernel *k, arena *temporary) {
    finder d = {.kernel = k, .scratches = ARENA_NEW(temporary, fact, k->scratch_count)};
    for (; d.number < k->stage_count; d.number++) {
        d.stage = &k->stages[d.number];
        d.values = ARENA_NEW(temporary, fact, d.stage->value_count);
        if (!d.values || !d.scratches) return false;
        for (value_id id = 0; id < d.stage->value_count; id++) d.values[id] = fact_of(&d, &d.stage->values[id]);
        k->stages[d.number].mask = mask_of_terms(&d);
        for (const kernel_store *store = d.stage->stores; store < d.stage->stores + d.stage->store_count; store++)
            if (store->access.scratch) d.scratches[store->access.number] = fact_of_store(&d, store);
    }
    for (int i = k->stage_count - 1; i >= 0; i--)
        if (!k->stages[i].mask.columns) k->stages[i].mask = mask_of_readers(k, i);
    return true;
}
