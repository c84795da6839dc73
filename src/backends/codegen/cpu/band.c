#include "backends/codegen/cpu/band.h"

/* Bands begin and end on whole vectors. */
#define GRAIN IR_MAX_LANES

static const band no_band = {.axis = NO_AXIS};

static ir_value is_moderate(ir_function *f, ir_value x) {
    return ir_both(f, ir_with_int(f, OP_LT, x, MODERATE), ir_less(f, ir_int(f, -MODERATE), x));
}

/* For column + a <= row + b, or the reverse, where `row` is the last row axis and a and b are the same throughout a
 * line. Treating LT as LE only widens the band. If a or b is so large that a side might wrap round, the band has all
 * columns. */
static band band_of_comparison(point p, const region *tile, value_id id) {
    ir_function *f = p.f;
    const kernel_value *v = &p.stage->values[id];
    int rows = p.kernel->row_axes - 1, side = (p.stage->strides[v->operands[0]].varies & axis_bit(rows)) != 0;
    stride_sets column = p.stage->strides[v->operands[side]], row = p.stage->strides[v->operands[!side]];
    int axis = last_axis(column.varies);
    if (row.varies & ~axes_below(rows + 1) || !(row.unit & axis_bit(rows)) || column.unit != column.varies ||
        column.varies != axis_bit(axis))
        return no_band;
    p.positions[axis] = ir_int(f, 0);
    for (int i = 0; i <= rows; i++) p.positions[i] = tile->first[i];
    ir_value start = point_value(&p, v->operands[side]), first_row = point_value(&p, v->operands[!side]);
    ir_value safe = ir_both(f, is_moderate(f, start), is_moderate(f, first_row)), edge = ir_sub(f, first_row, start);
    band b = {axis, ir_int(f, 0), ir_int(f, INT64_MAX)};
    if (side == 0)
        b.end = ir_select(f, safe, ir_add(f, edge, tile->count[rows]), b.end);
    else
        b.begin = ir_select(f, safe, edge, b.begin);
    return b;
}

/* The intersection of the comparisons' bands. The point is one of the mask's source stage. */
static band band_of_comparisons(const point *p, const region *tile, const kernel_mask *mask) {
    band all = no_band;
    if (__builtin_popcount(mask->columns) != 1 || __builtin_popcount(mask->source_columns) != 1) return no_band;
    for (int i = 0; i < mask->comparison_count; i++) {
        band one = band_of_comparison(*p, tile, mask->comparisons[i]);
        if (one.axis == NO_AXIS) continue;
        all.begin = all.axis == NO_AXIS ? one.begin : ir_max(p->f, all.begin, one.begin);
        all.end = all.axis == NO_AXIS ? one.end : ir_min(p->f, all.end, one.end);
        all.axis = last_axis(mask->columns);
    }
    return all;
}

/* The least band that covers those of all the readers. */
static band band_of_readers(ir_function *f, const kernel_mask *mask, const band *bands) {
    band all = no_band;
    if (__builtin_popcount(mask->columns) != 1) return no_band;
    for (stage_set readers = mask->readers; readers; readers &= readers - 1) {
        const band *one = &bands[__builtin_ctz(readers)];
        if (one->axis == NO_AXIS) return no_band;
        all.begin = all.axis == NO_AXIS ? one->begin : ir_min(f, all.begin, one->begin);
        all.end = all.axis == NO_AXIS ? one->end : ir_max(f, all.end, one->end);
        all.axis = last_axis(mask->columns);
    }
    return all;
}

/* Clamps the band to its axis, keeping at least one position if the axis has any, and rounds it out to whole vectors.
 */
static band rounded(const point *p, band b) {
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
    for (int i = 0; i < k->stage_count; i++) bands[i] = no_band;
    for (int i = 0; i < k->stage_count; i++) {
        point p;
        l->analysis = &analyses[i];
        if (!lowering_point(l, &p)) return false;
        p.anchor = ir_anchor(l->f);
        /* Comparisons are evaluated in their source stage, and the result is rounded in the stage that it masks. */
        for (int masked = i; masked < k->stage_count; masked++) {
            const kernel_mask *mask = &k->stages[masked].mask;
            if (mask->comparison_count > 0 && mask->source == i) bands[masked] = band_of_comparisons(&p, tile, mask);
            if (masked == i) bands[i] = rounded(&p, bands[i]);
        }
    }
    for (int i = k->stage_count - 1; i >= 0; i--)
        if (k->stages[i].mask.readers) bands[i] = band_of_readers(l->f, &k->stages[i].mask, bands);
    return true;
}

void band_clip(ir_function *f, const band *b, region *r) {
    if (b->axis == NO_AXIS) return;
    ir_value end = ir_min(f, ir_add(f, r->first[b->axis], r->count[b->axis]), b->end);
    r->first[b->axis] = ir_max(f, r->first[b->axis], b->begin);
    r->count[b->axis] = region_positive(f, ir_sub(f, end, r->first[b->axis]));
}
