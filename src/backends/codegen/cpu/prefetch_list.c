/* The list has a fixed capacity, and what does not fit is left to the hardware. */
#include "backends/codegen/cpu/prefetch_list.h"

#define CAPACITY 8192
#define MAX_ACCESSES 8

/* Large accesses that are all contiguous along one axis. */
typedef struct streams {
    int count, axis;
    uint32_t varies;
    const kernel_access *accesses[MAX_ACCESSES];
} streams;

static int64_t element_bytes(const lowering *l, const kernel_access *access) {
    return (int64_t)dtype_size(l->kernel->arguments[access->number].dtype);
}

static void consider(const lowering *l, streams *found, const kernel_access *access, uint32_t axes) {
    const analysis *s = l->analysis;
    stride_sets address = analysis_access(s, access);
    if (!lowering_is_large(l, access) || address.varies != address.linear || found->count == MAX_ACCESSES) return;
    for (int axis = 0; found->count == 0 && axis < s->stage->axis_count; axis++) {
        bool longer = found->axis == NO_AXIS || s->size[axis] > s->size[found->axis];
        if (address.unit & axes & axis_bit(axis) && s->size[axis] >= 8 && longer) found->axis = axis;
    }
    if (!(address.unit & axis_bit(found->axis))) return;
    found->varies |= address.varies & axes;
    found->accesses[found->count++] = access;
}

static streams find_streams(const lowering *l, value_id root, uint32_t axes) {
    const kernel_stage *stage = l->analysis->stage;
    streams found = {.axis = NO_AXIS};
    analysis_mark(l->analysis, root);
    for (int i = 0; root == STORES && i < stage->store_count; i++) consider(l, &found, &stage->stores[i].access, axes);
    for (value_id id = 0; id < stage->value_count; id++)
        if (l->analysis->marks[id] && stage->values[id].kind == VALUE_LOAD)
            consider(l, &found, &stage->values[id].access, axes);
    return found;
}

bool prefetch_list_helps(const lowering *l, value_id root) {
    return lowering_is_parallel(l) && find_streams(l, root, UINT32_MAX).count > 0;
}

double prefetch_list_density(const lowering *l, value_id root) {
    streams s = find_streams(l, root, UINT32_MAX);
    int64_t bytes = 0;
    for (int i = 0; i < s.count; i++) bytes += element_bytes(l, s.accesses[i]);
    return (double)bytes / CACHE_LINE;
}

prefetch_list prefetch_list_start(lowering *l) {
    ir_function *f = l->f;
    ir_value lines = lowering_private(l, TY_I64, CAPACITY + PREFETCH_SPARE);
    ir_store(f, lines, ir_splat(f, ir_retype(f, lines, ir_vector(TY_I64, 1)), PREFETCH_SPARE), IR_NONE);
    return (prefetch_list){lines, ir_variable(f, ir_int(f, 0))};
}

/* Opens a loop that makes room for `count` more lines, PREFETCH_SPARE at a time, and gives its counter. */
static ir_value begin_append(ir_function *f, const prefetch_list *ahead, ir_value count, ir_value *end_of_list) {
    ir_value before = ir_get(f, ahead->count);
    count = ir_min(f, count, ir_sub(f, ir_int(f, CAPACITY), before));
    ir_set(f, ahead->count, ir_add(f, before, count));
    *end_of_list = ir_offset(f, ahead->lines, before);
    return ir_loop(f, ir_int(f, 0), count, ir_int(f, PREFETCH_SPARE));
}

static void append_run(ir_function *f, const prefetch_list *ahead, ir_value address, ir_value lines) {
    ir_value list, line = begin_append(f, ahead, lines, &list);
    ir_value steps = ir_with_int(f, OP_MUL, ir_lane_numbers(f, TY_I64, PREFETCH_SPARE), CACHE_LINE);
    ir_value first = ir_add(f, address, ir_with_int(f, OP_MUL, line, CACHE_LINE));
    ir_store(f, ir_offset(f, list, line), ir_add(f, steps, first), IR_NONE);
    ir_end(f);
}

void prefetch_list_add(const lowering *l, const prefetch_list *ahead, point p, const region *r, uint32_t axes,
                       value_id root) {
    ir_function *f = l->f;
    streams s = find_streams(l, root, axes);
    if (!ahead->lines || s.count == 0) return;
    axis_list others = axes_in(s.varies & ~axis_bit(s.axis));
    region_enter(&p, r, &others);
    p.positions[s.axis] = r->first[s.axis];
    ir_value addresses[MAX_ACCESSES];
    for (int i = 0; i < s.count; i++) {
        addresses[i] = ir_retype(f, point_address(&p, s.accesses[i]), ir_vector(TY_I64, 1));
        ir_value bytes = ir_with_int(f, OP_MUL, r->count[s.axis], element_bytes(l, s.accesses[i]));
        bytes = ir_add(f, bytes, ir_with_int(f, OP_AND, addresses[i], CACHE_LINE - 1));
        ir_value lines = ir_divide_up(f, bytes, ir_int(f, CACHE_LINE));
        /* What is updated in place comes as two arguments. */
        for (int j = 0; j < i; j++) lines = ir_select(f, ir_equal(f, addresses[j], addresses[i]), ir_int(f, 0), lines);
        append_run(f, ahead, addresses[i], lines);
    }
    region_leave(&p, &others);
}

void prefetch_list_add_share(ir_function *f, const prefetch_list *ahead, const prefetch_list *from, ir_value share,
                             ir_value shares) {
    ir_value count = ir_get(f, from->count), each = ir_divide_up(f, count, shares);
    ir_value first = ir_min(f, ir_mul(f, share, each), count);
    ir_value list, line = begin_append(f, ahead, ir_min(f, each, ir_sub(f, count, first)), &list);
    ir_value lines = ir_load(f, ir_offset(f, from->lines, ir_add(f, first, line)), PREFETCH_SPARE, IR_NONE, IR_NONE);
    ir_store(f, ir_offset(f, list, line), lines, IR_NONE);
    ir_end(f);
}
