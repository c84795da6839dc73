/* Bands go forwards through the stages as what is known, and then backwards as what is needed. Their ends are IR
 * values, since two masks that are alike may have different parameters. */
#include "backends/codegen/cpu/band.h"

/* Bands begin and end on whole vectors. */
#define GRAIN IR_MAX_LANES

static const band no_band = {.axis = NO_AXIS};

typedef struct known {
    band band;
    scalar outside;
    bool zero_absorbs;
} known;

typedef struct finder {
    lowering *l;
    const region *tile;
    known *scratches;
} finder;

/* The axis along which the access goes through a scratch one element at a time, if that is all that it does. */
static int axis_through(const kernel_stage *stage, const kernel_access *access) {
    if (!access->scratch || access->term_count != 1) return NO_AXIS;
    const kernel_value *index = &stage->values[access->terms[0].index],
                       *stride = &stage->values[access->terms[0].stride];
    return index->kind == VALUE_AXIS && stride->kind == VALUE_CONST && stride->bits == 1 ? index->number : NO_AXIS;
}

static ir_value is_moderate(ir_function *f, ir_value x) {
    return ir_both(f, ir_with_int(f, OP_LT, x, MODERATE), ir_less(f, ir_int(f, -MODERATE), x));
}

/* One side is a position on the axis and the other one on the rows, each plus what is the same everywhere. */
static band band_of_comparison(const finder *d, point p, const kernel_value *v) {
    ir_function *f = p.f;
    const analysis *s = d->l->analysis;
    int rows = s->kernel->row_axes - 1, side = s->values[v->operands[0]].varies == axis_bit(rows);
    stride_sets column = s->values[v->operands[side]], row = s->values[v->operands[!side]];
    if (row.varies != axis_bit(rows) || row.unit != row.varies || column.unit != column.varies) return no_band;
    axis_list axes = axes_in(column.varies);
    if (axes.count != 1 || axes.at[0] <= rows) return no_band;
    p.positions[axes.at[0]] = ir_int(f, 0);
    p.positions[rows] = d->tile->first[rows];
    ir_value start = point_value(&p, v->operands[side]), first_row = point_value(&p, v->operands[!side]);
    ir_value safe = ir_both(f, is_moderate(f, start), is_moderate(f, first_row)), edge = ir_sub(f, first_row, start);
    band b = {axes.at[0], ir_int(f, 0), ir_int(f, INT64_MAX)};
    if (side == 0)
        b.end = ir_select(f, safe, ir_add(f, edge, d->tile->count[rows]), b.end);
    else
        b.begin = ir_select(f, safe, edge, b.begin);
    return b;
}

/* Where a condition may hold. The recursion is within one stage, whose size is bounded. */
static band band_of_condition(const finder *d, const point *p, value_id id) {
    const kernel_value *v = &p->stage->values[id];
    if (v->kind != VALUE_OP) return no_band;
    if (v->op == OP_LT || v->op == OP_LE) return band_of_comparison(d, *p, v);
    if (v->op != OP_AND) return no_band;
    band a = band_of_condition(d, p, v->operands[0]), b = band_of_condition(d, p, v->operands[1]);
    if (a.axis == NO_AXIS || a.axis != b.axis) return a.axis == NO_AXIS ? b : a;
    ir_value begin = ir_max(p->f, a.begin, b.begin);
    return (band){a.axis, begin, ir_min(p->f, a.end, b.end)};
}

static known known_of(const finder *d, const point *p, value_id id) {
    const kernel_value *v = &p->stage->values[id];
    known k = {.band = no_band};
    if (v->kind == VALUE_OP && v->op == OP_WHERE && p->stage->values[v->operands[2]].kind == VALUE_CONST)
        k = (known){band_of_condition(d, p, v->operands[0]), p->stage->values[v->operands[2]].bits, false};
    int axis = v->kind == VALUE_LOAD && v->operands[0] == NO_VALUE ? axis_through(p->stage, &v->access) : NO_AXIS;
    if (axis != NO_AXIS && d->scratches[v->access.number].band.axis != NO_AXIS) {
        k = d->scratches[v->access.number];
        k.band.axis = axis;
    }
    return k;
}

/* The band outside which the stage's reduction takes in nothing. */
static band band_of_terms(const finder *d, const point *p) {
    const analysis *s = d->l->analysis;
    if (s->stage->kind != STAGE_REDUCE) return no_band;
    const kernel_value *fold = &s->stage->values[s->fold];
    if (op_gives_positions(fold->op)) return no_band;
    known terms = known_of(d, p, fold->operands[0]);
    value_id factors[2];
    for (int i = 0; i < 2 && analysis_factors(s, factors); i++) {
        known factor = known_of(d, p, factors[i]);
        if (factor.zero_absorbs && factor.band.axis != NO_AXIS) terms = factor;
    }
    ir_value identity = arithmetic_identity(p->f, fold->op, fold->dtype, 1).value;
    bool may_skip = s->inner & axis_bit(terms.band.axis) || s->stage->sums_rows;
    return may_skip && terms.outside == ir_at(p->f, identity)->number ? terms.band : no_band;
}

static void note_stores(const finder *d, const point *p) {
    for (const kernel_store *store = p->stage->stores; store < p->stage->stores + p->stage->store_count; store++) {
        if (!store->access.scratch) continue;
        known k = known_of(d, p, store->value);
        k.zero_absorbs = p->kernel->scratches[store->access.number].transient;
        if (k.band.axis != axis_through(p->stage, &store->access)) k.band = no_band;
        d->scratches[store->access.number] = k;
    }
}

/* Widens a band that is needed, which starts without ends, to cover another. */
static void cover(ir_function *f, band *needed, int axis, const band *other) {
    if (axis == NO_AXIS || other->axis == NO_AXIS || (needed->begin && needed->axis != axis)) {
        *needed = (band){NO_AXIS, ir_int(f, 0), ir_int(f, 0)};
    } else if (!needed->begin) {
        *needed = (band){axis, other->begin, other->end};
    } else {
        needed->begin = ir_min(f, needed->begin, other->begin);
        needed->end = ir_max(f, needed->end, other->end);
    }
}

/* The band of an outer axis that covers all that later stages read of what this one stores. */
static band band_of_readers(const lowering *l, int number, const band *bands) {
    const kernel_stage *stage = &l->kernel->stages[number];
    band needed = no_band;
    if (stage->kind != STAGE_MAP && stage->kind != STAGE_REDUCE) return no_band;
    for (const kernel_store *store = stage->stores; store < stage->stores + stage->store_count; store++) {
        int axis = axis_through(stage, &store->access);
        if (axis == NO_AXIS) return no_band;
        for (int later = number + 1; later < l->kernel->stage_count; later++) {
            const kernel_stage *reader = &l->kernel->stages[later];
            for (const kernel_value *v = reader->values; v < reader->values + reader->value_count; v++) {
                if (v->kind != VALUE_LOAD || !v->access.scratch || v->access.number != store->access.number) continue;
                cover(l->f, &needed, axis_through(reader, &v->access) == bands[later].axis ? axis : NO_AXIS,
                      &bands[later]);
            }
        }
    }
    return needed;
}

/* Rounds it outwards, to at least one position of the axis, if the axis has any. */
static band settled(const point *p, band b) {
    ir_function *f = p->f;
    if (b.axis == NO_AXIS) return b;
    ir_value extent = region_whole(p).count[b.axis], last = ir_with_int(f, OP_SUB, extent, 1);
    b.begin = ir_min(f, ir_with_int(f, OP_MAX, b.begin, 0), last);
    b.end = ir_max(f, ir_min(f, b.end, extent), ir_with_int(f, OP_ADD, b.begin, 1));
    b.begin = ir_with_int(f, OP_MUL, ir_with_int(f, OP_DIV, b.begin, GRAIN), GRAIN);
    b.end = ir_min(f, ir_round_up(f, b.end, GRAIN), extent);
    return b;
}

bool band_find(lowering *l, const analysis *analyses, const region *tile, band *bands) {
    const kernel *k = l->kernel;
    finder d = {l, tile, ARENA_NEW(&l->memory, known, k->scratch_count)};
    if (!d.scratches) return false;
    for (int i = 0; i < k->stage_count; i++) {
        point p;
        l->analysis = &analyses[i];
        if (!lowering_point(l, &p)) return false;
        p.anchor = ir_anchor(l->f);
        bands[i] = k->row_axes > 0 ? settled(&p, band_of_terms(&d, &p)) : no_band;
        if (k->row_axes > 0) note_stores(&d, &p);
    }
    for (int i = k->stage_count - 1; i >= 0; i--)
        if (bands[i].axis == NO_AXIS) bands[i] = band_of_readers(l, i, bands);
    return true;
}

void band_clip(ir_function *f, const band *b, region *r) {
    if (b->axis == NO_AXIS) return;
    ir_value end = ir_min(f, ir_add(f, r->first[b->axis], r->count[b->axis]), b->end);
    r->first[b->axis] = ir_max(f, r->first[b->axis], b->begin);
    r->count[b->axis] = region_positive(f, ir_sub(f, end, r->first[b->axis]));
}
