/* Phases, their parallel loops and their memory. A worker's memory is first that for sorting, which alone grows with
 * the launch parameters, and then buffers whose sizes are fixed here. */
#include "backends/codegen/cpu/band.h"
#include "backends/codegen/cpu/contraction.h"
#include "backends/codegen/ir/ir_print.h"
#include "base/settings.h"

static const kernel_value *sorted_extent(const kernel_stage *stage) {
    for (value_id id = 0; id < stage->value_count; id++)
        if (stage->values[id].kind == VALUE_OP && stage->values[id].op == OP_ARGSORT)
            return &stage->values[stage->axes[stage->outer_count].extent];
    return NULL;
}

static bool plan_sorts(const kernel *k, workspace_needs *needs, int64_t *fixed_bytes) {
    for (int i = 0; i < k->stage_count; i++) {
        const kernel_value *extent = sorted_extent(&k->stages[i]);
        if (!extent) continue;
        if (extent->kind == VALUE_CONST) {
            *fixed_bytes += rounded_up(clamped((int64_t)extent->bits, 0, (int64_t)1 << 50) * SORT_BYTES_PER_ELEMENT,
                                       WORKSPACE_ALIGNMENT);
            continue;
        }
        if (!needs->growth) needs->growth = memory_zeroed((size_t)k->parameter_count, sizeof *needs->growth);
        if (!needs->growth) return false;
        needs->parameter_count = k->parameter_count;
        needs->growth[extent->number] = SORT_BYTES_PER_ELEMENT;
    }
    return true;
}

int64_t workspace_private_bytes(const workspace_needs *needs, const scalar *parameters) {
    int64_t grown = 0;
    for (int i = 0; i < needs->parameter_count; i++)
        grown += needs->growth[i] * clamped((int64_t)parameters[i], 0, (int64_t)1 << 50);
    return rounded_up(grown, WORKSPACE_ALIGNMENT) + needs->private_bytes;
}

static void end_phase(lowering *l) {
    if (l->streamed) ir_barrier(l->f);
    ir_return(l->f, l->items);
    workspace_needs *needs = &l->result->workspace;
    if (l->private_used > needs->private_bytes) needs->private_bytes = l->private_used;
}

bool lowering_next_phase(lowering *l) {
    if (l->f) end_phase(l);
    ir_function *f = &l->result->phases[l->result->phase_count];
    if (!ir_start(f, IR_CPU, "phase")) {
        l->memory.failed = true;
        return false;
    }
    l->result->phase_count++;
    l->f = f;
    l->items = IR_NONE;
    l->streamed = false;
    l->private_used = l->sort_bytes;
    const workspace_needs *needs = &l->result->workspace;
    ir_value grown = ir_int(f, 0);
    for (int i = 0; i < needs->parameter_count; i++)
        if (needs->growth[i])
            grown = ir_add(f, grown, ir_with_int(f, OP_MUL, ir_parameter(f, i, TY_I64), needs->growth[i]));
    l->private_memory = ir_offset(f, ir_input(f, IR_INPUT_PRIVATE), ir_round_up(f, grown, WORKSPACE_ALIGNMENT));
    return true;
}

int lowering_microkernel(lowering *l, const void *key, size_t key_bytes, ir_function **fresh) {
    int count = (int)l->result->microkernels.count;
    const int64_t *number = table_insert(&l->microkernels, key, key_bytes, count);
    *fresh = NULL;
    if (number && *number < count) return (int)*number;
    if (number && LIST_RESERVE(&l->result->microkernels, (size_t)count + 1) &&
        ir_start(&l->result->microkernels.at[count], IR_CPU, "microkernel"))
        *fresh = &l->result->microkernels.at[l->result->microkernels.count++];
    l->memory.failed |= !*fresh;
    return count;
}

bool lowering_point(lowering *l, point *p) {
    if (!point_start(p, l->f, l->target, l->kernel, l->analysis->stage)) return false;
    p->scratches = l->scratches;
    return true;
}

ir_value lowering_items(lowering *l, point *p, ir_value count, uint32_t axes) {
    ir_function *f = l->f;
    ir_value begin = ir_int(f, 0), end = count = ir_select(f, region_filled(p, axes), count, begin);
    if (!l->items) {
        l->items = count;
        begin = ir_input(f, IR_INPUT_BEGIN);
        end = ir_input(f, IR_INPUT_END);
    }
    ir_value item = ir_loop(f, begin, end, ir_int(f, 1));
    p->anchor = ir_anchor(f);
    return ir_is(f, count, 1) ? ir_int(f, 0) : ir_assume(f, item, 0, clamped(ir_highest(f, count), 2, INT64_MAX) - 1);
}

region lowering_tiles(lowering *l, point *p, const region *r, const axis_list *axes, int64_t budget) {
    int lanes = budget >= IR_MAX_LANES ? IR_MAX_LANES : 1;
    tiling t = tiling_start(l->f);
    tiling_fit(l->f, &t, r, axes, clamped(budget / lanes, 1, INT64_MAX) * lanes, lanes);
    return tiling_tile(l->f, &t, r, lowering_items(l, p, t.count, axes_set(axes)));
}

/* Axes of one stride overlap, as those of a window do, and only the longest counts. */
int64_t lowering_footprint(const lowering *l, const kernel_access *access) {
    if (access->scratch) return 0;
    const analysis *s = l->analysis;
    uint32_t axes = analysis_access(s, access).varies;
    for (int i = 0; i < access->term_count; i++) {
        for (int j = 0; j < access->term_count; j++) {
            const kernel_value *a = &s->stage->values[access->terms[i].stride],
                               *b = &s->stage->values[access->terms[j].stride];
            uint32_t first = s->values[access->terms[i].index].varies,
                     second = s->values[access->terms[j].index].varies;
            bool overlap = a->kind == VALUE_CONST && b->kind == VALUE_CONST && a->bits == b->bits;
            if (overlap && analysis_whole_size(s, first) < analysis_whole_size(s, second)) axes &= ~first;
        }
    }
    return analysis_whole_size(s, axes) * (int64_t)dtype_size(l->kernel->arguments[access->number].dtype);
}

bool lowering_reads_large(const lowering *l, value_id root) {
    const kernel_stage *stage = l->analysis->stage;
    analysis_mark(l->analysis, root);
    for (value_id id = 0; id < stage->value_count; id++)
        if (l->analysis->marks[id] && stage->values[id].kind == VALUE_LOAD &&
            lowering_is_large(l, &stage->values[id].access))
            return true;
    return false;
}

ir_value lowering_private(lowering *l, ty_dtype dtype, int64_t elements) {
    ir_value memory = ir_offset(l->f, l->private_memory, ir_int(l->f, l->private_used));
    l->private_used += rounded_up(elements * (int64_t)dtype_size(dtype), WORKSPACE_ALIGNMENT);
    return ir_retype(l->f, memory, ir_pointer(dtype));
}

void lower_stage(lowering *l, point *p, const region *whole) {
    if (contraction_suits(l->analysis)) {
        lower_contraction(l, p, whole);
        return;
    }
    region clipped = *whole, *r = &clipped;
    band_clip(l->f, &l->band, r);
    switch (p->stage->kind) {
    case STAGE_MAP: lower_map(l, p, r); break;
    case STAGE_REDUCE: lower_reduction(l, p, r); break;
    case STAGE_SCAN: lower_scan(l, p, r); break;
    case STAGE_SCATTER: lower_scatter(l, p, r); break;
    }
}

static void lower_single_stage(lowering *l) {
    analysis *s = ARENA_NEW(&l->memory, analysis, 1);
    point p;
    l->analysis = s;
    if (!s || !analyse_stage(s, &l->memory, l->target, l->kernel, l->kernel->stages) || !lowering_point(l, &p)) return;
    region whole = region_whole(&p);
    lower_stage(l, &p, &whole);
}

static void report(const kernel *k, const lowered *code) {
    text out = {0};
    text_printf(&out, "loops of ");
    kernel_print(&out, k);
    for (int i = 0; i < code->phase_count; i++) ir_print(&out, &code->phases[i], i);
    for (size_t i = 0; i < code->microkernels.count; i++) ir_print(&out, &code->microkernels.at[i], (int)i);
    text_report(&out);
}

bool lower_kernel(const kernel *k, const target *t, lowered *result) {
    *result = (lowered){0};
    lowering l = {.kernel = k, .target = t, .result = result, .band.axis = NO_AXIS};
    if (!plan_sorts(k, &result->workspace, &l.sort_bytes) || !lowering_next_phase(&l)) return false;
    if (k->stage_count == 1 && k->scratch_count == 0)
        lower_single_stage(&l);
    else
        lower_rows(&l);
    end_phase(&l);
    bool done = !l.memory.failed;
    for (int i = 0; i < result->phase_count; i++) done = done && ir_finish(&result->phases[i]);
    for (size_t i = 0; i < result->microkernels.count; i++) done = done && ir_finish(&result->microkernels.at[i]);
    if (done && settings_debug(DEBUG_LOOPS)) report(k, result);
    table_free(&l.microkernels);
    arena_free(&l.memory);
    return done;
}

void lowered_free(lowered *result) {
    for (int i = 0; i < result->phase_count; i++) ir_free(&result->phases[i]);
    for (size_t i = 0; i < result->microkernels.count; i++) ir_free(&result->microkernels.at[i]);
    LIST_FREE(&result->microkernels);
    memory_free(result->workspace.growth);
}
