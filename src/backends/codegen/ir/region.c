/* Loops count from 0 and add the region's first position, which lets the builder see how often they run. A load that
 * varies along a loop's axis depends on its counter, so it is never hoisted out of a loop that does not run. */
#include "backends/codegen/ir/region.h"

#include <stdio.h>

axis_list axes_ending_with(axis_set set, int last) {
    axis_list axes = {0};
    for (int axis = 0; axis < KERNEL_MAX_AXES; axis++)
        if (set & ~axis_bit(last) & axis_bit(axis)) axes.at[axes.count++] = axis;
    if (set & axis_bit(last)) axes.at[axes.count++] = last;
    return axes;
}

axis_set axes_set(const axis_list *axes) {
    axis_set set = 0;
    for (int i = 0; i < axes->count; i++) set |= axis_bit(axes->at[i]);
    return set;
}

axes_text axes_name(const axis_list *axes) {
    axes_text name = {"["};
    size_t length = 1;
    for (int i = 0; i < axes->count; i++)
        length += (size_t)snprintf(name.text + length, sizeof name.text - length, i ? " i%d" : "i%d", axes->at[i]);
    name.text[length] = ']';
    return name;
}

region region_whole(const point *p) {
    region r = {0};
    for (int axis = 0; axis < p->stage->axis_count; axis++) {
        r.first[axis] = ir_int(p->f, 0);
        r.count[axis] = ir_with_int(p->f, OP_MAX, point_extent(p, axis), 1);
    }
    return r;
}

ir_value region_filled(const point *p, axis_set axes) {
    ir_value filled = ir_bool(p->f, true);
    for (int axis = 0; axis < p->stage->axis_count; axis++)
        if (axes & axis_bit(axis)) filled = ir_both(p->f, filled, ir_with_int(p->f, OP_NE, point_extent(p, axis), 0));
    return filled;
}

ir_value region_volume(ir_function *f, const region *r, const axis_list *axes) {
    ir_value volume = ir_int(f, 1);
    for (int i = 0; i < axes->count; i++) volume = ir_mul(f, volume, r->count[axes->at[i]]);
    return volume;
}

ir_value region_positive(ir_function *f, ir_value count) {
    int zeros = ir_at(f, count)->range.zeros;
    return ir_with_int(f, OP_MAX, count, (int64_t)1 << (zeros < 62 ? zeros : 0));
}

void region_lay_out(ir_function *f, const region *r, const axis_list *axes, ir_value unit, view *v) {
    for (int i = axes->count - 1; i >= 0; i--) {
        int axis = axes->at[i];
        v->strides[axis] = unit;
        ir_value back = ir_with_int(f, OP_MUL, ir_mul(f, r->first[axis], unit), -1);
        v->base = ir_at(f, v->base)->type.pointer ? ir_offset(f, v->base, back) : ir_add(f, v->base, back);
        unit = ir_mul(f, unit, r->count[axis]);
    }
}

void region_enter(point *p, const region *r, const axis_list *axes) {
    for (int i = 0; i < axes->count; i++) {
        int axis = axes->at[i];
        p->positions[axis] = ir_add(p->f, r->first[axis], ir_repeat(p->f, r->count[axis]));
    }
}

void region_leave(const point *p, const axis_list *axes) {
    for (int i = 0; i < axes->count; i++) ir_end(p->f);
}

tiling tiling_start(ir_function *f) { return (tiling){.count = ir_int(f, 1)}; }

/* Into at most `parts` even tiles. */
static void cut(ir_function *f, tiling *t, const region *r, int axis, ir_value parts, int64_t multiple) {
    ir_value extent = r->count[axis];
    ir_value size = ir_min(f, ir_round_up(f, ir_divide_up(f, extent, parts), multiple), extent);
    if (ir_is(f, parts, 1)) size = extent;
    t->size[axis] = size;
    t->tiles[axis] = ir_is(f, parts, 1) ? parts : ir_assume(f, ir_divide_up(f, extent, size), 1, ir_highest(f, parts));
    t->count = ir_mul(f, t->count, t->tiles[axis]);
    t->axes.at[t->axes.count++] = axis;
}

void tiling_fit_value(ir_function *f, tiling *t, const region *r, const axis_list *axes, ir_value budget,
                      int64_t multiple) {
    ir_value room = budget;
    for (int i = axes->count - 1; i >= 0; i--) {
        int axis = axes->at[i];
        ir_value extent = r->count[axis];
        if (ir_is(f, room, 1)) {
            t->size[axis] = room;
            t->tiles[axis] = extent;
            t->count = ir_mul(f, t->count, extent);
            t->axes.at[t->axes.count++] = axis;
            continue;
        }
        bool fits = ir_highest(f, extent) <= ir_lowest(f, room);
        cut(f, t, r, axis, fits ? ir_int(f, 1) : ir_divide_up(f, extent, room), i == axes->count - 1 ? multiple : 1);
        ir_assume(f, t->size[axis], 1, ir_highest(f, room));
        room = ir_with_int(f, OP_MAX, ir_div(f, room, extent), 1);
    }
}

void tiling_fit(ir_function *f, tiling *t, const region *r, const axis_list *axes, int64_t budget, int64_t multiple) {
    tiling_fit_value(f, t, r, axes, ir_int(f, budget), multiple);
}

tiling tiling_deal(ir_function *f, const region *r, int axis, ir_value parts, int64_t most, int64_t multiple) {
    tiling t = {.axes = {1, {axis}}, .dealt = multiple};
    t.count = ir_min(f, ir_with_int(f, OP_MAX, parts, 1), ir_divide_up(f, r->count[axis], ir_int(f, multiple)));
    t.tiles[axis] = t.count;
    t.size[axis] = ir_int(f, most);
    return t;
}

static ir_value dealt_start(ir_function *f, const tiling *t, ir_value extent, ir_value index) {
    ir_value runs = ir_divide_up(f, extent, ir_int(f, t->dealt));
    ir_value before = ir_div(f, ir_mul(f, index, runs), ir_with_int(f, OP_MAX, t->count, 1));
    return ir_with_int(f, OP_MUL, before, t->dealt);
}

void tiling_split(ir_function *f, tiling *t, const region *r, const axis_list *axes, ir_value parts) {
    ir_value shares[KERNEL_MAX_AXES];
    for (int i = 0; i < axes->count; i++) {
        shares[i] = ir_min(f, parts, r->count[axes->at[i]]);
        parts = ir_with_int(f, OP_MAX, ir_div(f, parts, shares[i]), 1);
    }
    for (int i = axes->count - 1; i >= 0; i--) cut(f, t, r, axes->at[i], shares[i], 1);
}

ir_value index_digit(ir_function *f, ir_value *index, ir_value radix) {
    radix = ir_with_int(f, OP_MAX, radix, 1);
    ir_value digit = ir_binary(f, OP_REM, *index, radix);
    *index = ir_div(f, *index, radix);
    return digit;
}

region tiling_tile(ir_function *f, const tiling *t, const region *r, ir_value index) {
    region tile = *r;
    for (int i = 0; i < t->axes.count; i++) {
        int axis = t->axes.at[i];
        ir_value digit = index_digit(f, &index, t->tiles[axis]), size = t->size[axis], start = ir_mul(f, digit, size);
        if (t->dealt) {
            start = dealt_start(f, t, r->count[axis], digit);
            size =
                ir_min(f, size, ir_sub(f, dealt_start(f, t, r->count[axis], ir_with_int(f, OP_ADD, digit, 1)), start));
        }
        ir_value count = ir_min(f, size, ir_sub(f, r->count[axis], start));
        tile.first[axis] = ir_add(f, r->first[axis], start);
        tile.count[axis] = ir_is(f, t->size[axis], 1) ? t->size[axis] : region_positive(f, count);
    }
    return tile;
}

sweep sweep_start(point *p, const region *r, int axis, int lanes, int unroll) {
    if (axis == NO_AXIS) return (sweep){.p = p, .axis = axis, .lanes = 1, .vectors = 1};
    return (sweep){
        .p = p, .axis = axis, .lanes = lanes, .unroll = unroll, .first = r->first[axis], .count = r->count[axis]};
}

static bool begin_groups(sweep *s, ir_value grouped) {
    ir_function *f = s->p->f;
    if (ir_is(f, grouped, 0)) return false;
    s->position = ir_add(f, s->first, ir_loop(f, ir_int(f, 0), grouped, ir_int(f, (int64_t)s->lanes * s->unroll)));
    s->vectors = s->unroll;
    return true;
}

static bool begin_rest(sweep *s, ir_value grouped, ir_value rest) {
    ir_function *f = s->p->f;
    if (ir_is(f, rest, 0)) return false;
    ir_value offset = ir_loop(f, ir_int(f, 0), rest, ir_int(f, s->lanes));
    s->position = ir_add(f, ir_add(f, s->first, grouped), offset);
    s->vectors = 1;
    if (!ir_is(f, ir_with_int(f, OP_REM, rest, s->lanes), 0))
        s->p->active = ir_with_int(f, OP_MIN, ir_sub(f, rest, offset), s->lanes);
    return true;
}

bool sweep_next(sweep *s) {
    point *p = s->p;
    ir_function *f = p->f;
    if (s->axis == NO_AXIS) return s->part++ == 0;
    if (s->part > 0) ir_end(f);
    p->active = IR_NONE;
    ir_value rest = ir_with_int(f, OP_REM, s->count, (int64_t)s->lanes * s->unroll),
             grouped = ir_sub(f, s->count, rest);
    bool begun = false;
    while (!begun && s->part < 2) begun = s->part++ == 0 ? begin_groups(s, grouped) : begin_rest(s, grouped, rest);
    p->vector_axis = begun ? s->axis : NO_AXIS;
    p->lanes = begun ? s->lanes : 1;
    if (begun) p->positions[s->axis] = s->position;
    return begun;
}
