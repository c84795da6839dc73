/* The list has a fixed capacity, and what does not fit is left to the hardware. */
#include "backends/codegen/cpu/prefetch_list.h"

#define MAX_ACCESSES 8

/* Large accesses that are all contiguous along one axis. */
typedef struct streams {
    int count, axis;
    axis_set varies;
    const kernel_access *accesses[MAX_ACCESSES];
} streams;

static int64_t element_bytes(const lowering *l, const kernel_access *access) {
    return (int64_t)dtype_size(l->kernel->arguments[access->number].dtype);
}

static void consider(const lowering *l, streams *found, const kernel_access *access, axis_set axes) {
    const analysis *s = l->analysis;
    stride_sets address = analysis_access(s, access);
    if (!lowering_is_large(l, access) || address.varies != address.linear || found->count == MAX_ACCESSES) return;
    for (int axis = 0; found->count == 0 && axis < s->stage->axis_count; axis++) {
        bool longer = found->axis == NO_AXIS || s->size[axis] > s->size[found->axis];
        if (address.unit & axes & axis_bit(axis) && s->size[axis] >= l->speed->prefetch.list_run && longer)
            found->axis = axis;
    }
    if (!(address.unit & axis_bit(found->axis))) return;
    found->varies |= address.varies & axes;
    found->accesses[found->count++] = access;
}

static streams find_streams(const lowering *l, value_id root, axis_set axes) {
    const kernel_stage *stage = l->analysis->stage;
    streams found = {.axis = NO_AXIS};
    analysis_mark(l->analysis, root);
    for (int i = 0; root == STORES && i < stage->store_count; i++) consider(l, &found, &stage->stores[i].access, axes);
    for (value_id id = 0; id < stage->value_count; id++)
        if (l->analysis->marks[id] && stage->values[id].kind == VALUE_LOAD)
            consider(l, &found, &stage->values[id].access, axes);
    return found;
}

double prefetch_list_density(const lowering *l, value_id root) {
    streams s = find_streams(l, root, UINT32_MAX);
    int64_t bytes = 0;
    for (int i = 0; i < s.count; i++) bytes += element_bytes(l, s.accesses[i]);
    return (double)bytes / CACHE_LINE;
}

prefetch_list prefetch_list_start(lowering *l) {
    ir_function *f = l->f;
    ir_value lines = lowering_private(l, TY_I64, l->speed->prefetch.list_lines + PREFETCH_GROUP);
    ir_store(f, lines, ir_splat(f, ir_retype(f, lines, ir_vector(TY_I64, 1)), PREFETCH_GROUP), IR_NONE);
    return (prefetch_list){lines, ir_variable(f, ir_int(f, 0))};
}

/* Opens a loop that makes room for `count` more lines, PREFETCH_GROUP at a time, and gives its counter. */
static ir_value begin_append(const lowering *l, const prefetch_list *list, ir_value count, ir_value *end_of_list) {
    ir_function *f = l->f;
    ir_value before = ir_get(f, list->count);
    count = ir_min(f, count, ir_sub(f, ir_int(f, l->speed->prefetch.list_lines), before));
    ir_set(f, list->count, ir_add(f, before, count));
    *end_of_list = ir_offset(f, list->lines, before);
    return ir_loop(f, ir_int(f, 0), count, ir_int(f, PREFETCH_GROUP));
}

static void append_run(const lowering *l, const prefetch_list *list, ir_value address, ir_value lines) {
    ir_function *f = l->f;
    ir_value end, line = begin_append(l, list, lines, &end);
    ir_value steps = ir_with_int(f, OP_MUL, ir_lane_numbers(f, TY_I64, PREFETCH_GROUP), CACHE_LINE);
    ir_value first = ir_add(f, address, ir_with_int(f, OP_MUL, line, CACHE_LINE));
    ir_store(f, ir_offset(f, end, line), ir_add(f, steps, first), IR_NONE);
    ir_end(f);
}

void prefetch_list_add_run(const lowering *l, const prefetch_list *list, ir_value address, ir_value bytes) {
    append_run(l, list, ir_retype(l->f, address, ir_vector(TY_I64, 1)),
               ir_divide_up(l->f, bytes, ir_int(l->f, CACHE_LINE)));
}

void prefetch_list_add(const lowering *l, const prefetch_list *list, point p, const region *r, axis_set axes,
                       value_id root) {
    ir_function *f = l->f;
    streams s = find_streams(l, root, axes);
    if (s.count == 0) return;
    axis_list others = axes_in(s.varies & ~axis_bit(s.axis));
    region_enter(&p, r, &others);
    p.positions[s.axis] = r->first[s.axis];
    ir_value addresses[MAX_ACCESSES];
    for (int i = 0; i < s.count; i++) {
        addresses[i] = ir_retype(f, point_address(&p, s.accesses[i]), ir_vector(TY_I64, 1));
        ir_value bytes = ir_with_int(f, OP_MUL, r->count[s.axis], element_bytes(l, s.accesses[i]));
        bytes = ir_add(f, bytes, ir_with_int(f, OP_AND, addresses[i], CACHE_LINE - 1));
        ir_value lines = ir_divide_up(f, bytes, ir_int(f, CACHE_LINE));
        /* A tensor that is updated in place comes as two arguments, and is listed once. */
        for (int j = 0; j < i; j++) lines = ir_select(f, ir_equal(f, addresses[j], addresses[i]), ir_int(f, 0), lines);
        append_run(l, list, addresses[i], lines);
    }
    region_leave(&p, &others);
}

void prefetch_list_add_share(const lowering *l, const prefetch_list *list, const prefetch_list *from, ir_value share,
                             ir_value shares) {
    ir_function *f = l->f;
    ir_value count = ir_get(f, from->count), each = ir_divide_up(f, count, shares);
    ir_value first = ir_min(f, ir_mul(f, share, each), count);
    ir_value end, line = begin_append(l, list, ir_min(f, each, ir_sub(f, count, first)), &end);
    ir_value lines = ir_load(f, ir_offset(f, from->lines, ir_add(f, first, line)), PREFETCH_GROUP, IR_NONE, IR_NONE);
    ir_store(f, ir_offset(f, end, line), lines, IR_NONE);
    ir_end(f);
}
