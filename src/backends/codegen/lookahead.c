/* The list has a fixed capacity, and what does not fit is left to the hardware. */
#include "backends/codegen/lookahead.h"

#define CAPACITY 8192
#define MAX_ACCESSES 8

/* Large accesses that are all contiguous along one axis. */
typedef struct streams {
    int count, axis;
    uint32_t varies;
    const kernel_access *accesses[MAX_ACCESSES];
    int64_t line_elements;
} streams;

static void consider(const lowering *l, streams *found, const kernel_access *access, uint32_t axes) {
    const survey *s = l->survey;
    slopes address = survey_access(s, access);
    if (!lowering_is_large(l, access) || address.varies != address.linear || found->count == MAX_ACCESSES) return;
    for (int axis = 0; found->count == 0 && axis < s->stage->axis_count; axis++) {
        bool longer = found->axis == NO_AXIS || s->size[axis] > s->size[found->axis];
        if (address.unit & axes & axis_bit(axis) && s->size[axis] >= 8 && longer) found->axis = axis;
    }
    if (!(address.unit & axis_bit(found->axis))) return;
    int64_t line_elements = CACHE_LINE / (int64_t)dtype_size(l->kernel->arguments[access->number].dtype);
    found->line_elements = clamped(line_elements, 1, found->line_elements);
    found->varies |= address.varies & axes;
    found->accesses[found->count++] = access;
}

static streams find_streams(const lowering *l, value_id root, uint32_t axes) {
    const kernel_stage *stage = l->survey->stage;
    streams found = {.axis = NO_AXIS, .line_elements = CACHE_LINE};
    survey_mark(l->survey, root);
    for (int i = 0; root == STORES && i < stage->store_count; i++) consider(l, &found, &stage->stores[i].access, axes);
    for (value_id id = 0; id < stage->value_count; id++)
        if (l->survey->marks[id] && stage->values[id].kind == VALUE_LOAD)
            consider(l, &found, &stage->values[id].access, axes);
    return found;
}

bool lookahead_helps(const lowering *l, value_id root) {
    return lowering_is_parallel(l) && find_streams(l, root, UINT32_MAX).count > 0;
}

lookahead lookahead_start(lowering *l) {
    ir_function *f = l->f;
    return (lookahead){lowering_private(l, TY_I64, CAPACITY + MAX_ACCESSES), ir_variable(f, ir_int(f, 0))};
}

static void append(ir_function *f, const lookahead *ahead, const ir_value *addresses, int count) {
    ir_value before = ir_get(f, ahead->count);
    for (int i = 0; i < count; i++) ir_write(f, ahead->lines, ir_with_int(f, OP_ADD, before, i), addresses[i]);
    ir_set(f, ahead->count, ir_with_int(f, OP_MIN, ir_with_int(f, OP_ADD, before, count), CAPACITY));
}

void lookahead_add(const lowering *l, const lookahead *ahead, point p, const region *r, uint32_t axes, value_id root) {
    ir_function *f = l->f;
    streams s = find_streams(l, root, axes);
    if (!ahead->lines || s.count == 0) return;
    axis_list others = axes_in(s.varies & ~axis_bit(s.axis));
    region_enter(&p, r, &others);
    /* A run that is no multiple of a line is unlikely to begin on one, and so reaches into one more. */
    ir_value length = r->count[s.axis];
    if (!ir_is(f, ir_with_int(f, OP_REM, length, s.line_elements), 0))
        length = ir_with_int(f, OP_ADD, length, s.line_elements / 2);
    p.positions[s.axis] = ir_add(f, r->first[s.axis], ir_loop(f, ir_int(f, 0), length, ir_int(f, s.line_elements)));
    ir_value addresses[MAX_ACCESSES];
    for (int i = 0; i < s.count; i++)
        addresses[i] = ir_retype(f, point_address(&p, s.accesses[i]), ir_vector(TY_I64, 1));
    append(f, ahead, addresses, s.count);
    ir_end(f);
    region_leave(&p, &others);
}

void lookahead_add_share(ir_function *f, const lookahead *ahead, const lookahead *from, ir_value share,
                         ir_value shares) {
    ir_value count = ir_get(f, from->count), each = ir_divide_up(f, count, shares), first = ir_mul(f, share, each);
    ir_value line = ir_read(f, from->lines, ir_loop(f, first, ir_min(f, ir_add(f, first, each), count), ir_int(f, 1)));
    append(f, ahead, &line, 1);
    ir_end(f);
}
