/*   NAME_run(pointers, axes, ...):
 *       check the arguments, and put them in a frame of i64s on the stack
 *       for the first variant v whose size class contains the axes:
 *           lay_out.v(frame, workspace)
 *           prologue.v(frame); step.v.0(frame); step.v.1(frame); ...; epilogue.v(frame)
 *
 * Each step is a small function of the frame, which returns a status; that of an IF, a WHILE or a SCAN calls the steps
 * of its bodies. So the object has no writable data, and LLVM compiles it in time linear in the plan. Addresses are
 * i64s, since under padding they may lie outside their storage. */
#include "backends/llvm/driver.h"

#include "backends/codegen/ir/sizes.h"
#include "backends/llvm/phases.h"
#include "schedule/checks.h"

/* The frame: these words, then the variable slots, then the address of each base. */
enum { FRAME_POOL, FRAME_THREADS, FRAME_KERNEL_WORKSPACE, FRAME_SLOTS };
enum { MAX_THREADS = 1024 };

#define I32 ir_vector(TY_I32, 1)
#define I64 ir_vector(TY_I64, 1)
#define U64 ir_vector(TY_U64, 1)

typedef struct driver {
    ir_module *module;
    const routine *routine;
    const llvm_object *kernels;

    /* Of the variant in hand. */
    const routine_variant *variant;

    /* Of the function that is being built. */
    ir_function *f;
    ir_value frame;
    ir_sizes sizes;
} driver;

static ptrdiff_t variant_number(const driver *d) { return d->variant - d->routine->variants; }
static int32_t kernel_number(const driver *d, const step *s) { return d->variant->kernel_numbers[s->number]; }

static ir_value frame_get(const driver *d, int64_t word) { return ir_read(d->f, d->frame, ir_int(d->f, word)); }

static void frame_set(const driver *d, int64_t word, ir_value value) {
    ir_write(d->f, d->frame, ir_int(d->f, word), value);
}

static int64_t base_word(const driver *d, int64_t base) { return FRAME_SLOTS + d->routine->variable_slots + base; }

static int64_t bin_word(const driver *d, size_t number) {
    return base_word(d, BASE_POINTERS + d->routine->pointer_count + (int64_t)number);
}

/* Sizes read the slots as they are from here on. */
static void reread_slots(driver *d) {
    table_free(&d->sizes.known);
    ir_value slots = ir_offset(d->f, d->frame, ir_int(d->f, FRAME_SLOTS));
    d->sizes = (ir_sizes){d->f, slots, ir_anchor(d->f), d->routine->axis_bounds, d->routine->axis_count, {0}};
}

static ir_value size(driver *d, sym s) { return ir_size(&d->sizes, s); }

/* Starts a function whose first argument is the frame. `f` is from ir_define. */
static bool begin_internal(driver *d, ir_function *f) {
    if (!f) return false;
    d->f = f;
    d->frame = ir_formal(f, ir_pointer(TY_I64));
    reread_slots(d);
    return true;
}

static ir_value status(const driver *d, ty_status code) { return ir_const(d->f, I32, code); }
static void fail_if(const driver *d, ir_value wrong, ty_status code) { ir_return_if(d->f, wrong, status(d, code)); }
static void succeed(const driver *d) { ir_return(d->f, status(d, TY_OK)); }

static ir_value is_null(const driver *d, ir_value address) { return ir_with_int(d->f, OP_EQ, address, 0); }

static ir_value aligned(const driver *d, ir_value x) {
    return ir_with_int(d->f, OP_AND, ir_with_int(d->f, OP_ADD, x, PLAN_ALIGNMENT - 1), -PLAN_ALIGNMENT);
}

static ir_value address_of(const driver *d, location at) {
    return ir_with_int(d->f, OP_ADD, frame_get(d, base_word(d, at.base)), at.offset);
}

static ir_value place_address(driver *d, const place *at) {
    ir_value start = address_of(d, d->variant->storages[at->storage]);
    return ir_add(d->f, start, ir_with_int(d->f, OP_MUL, size(d, at->offset), at->element_bytes));
}

static ir_value load(const driver *d, ir_value address, ty_dtype dtype) {
    return ir_load(d->f, ir_as_pointer(d->f, address, dtype), 1, IR_NONE, IR_NONE);
}

/* A number's bits as a slot holds them: zero-extended, with a bool as 0 or 1. */
static ir_value load_bits(const driver *d, ir_value address, ty_dtype dtype) {
    static const ty_dtype of_size[] = {[1] = TY_U8, [2] = TY_U16, [4] = TY_U32, [8] = TY_I64};
    return ir_cast(d->f, load(d, address, dtype == TY_BOOL ? dtype : of_size[dtype_size(dtype)]), TY_I64);
}

static void copy_bytes(const driver *d, ir_value to, ir_value from, ir_value bytes) {
    to = ir_as_pointer(d->f, to, TY_U8);
    from = ir_as_pointer(d->f, from, TY_U8);
    IR_CALL_WITH(d->f, ir_pointer(TY_U8), ir_symbol(d->f, "memcpy"), to, from, bytes);
}

static void check_guard(driver *d, const graph_guard *guard) {
    ir_value low = size(d, guard->low), high = size(d, guard->high);
    fail_if(d, ir_less(d->f, high, low), GUARD_FAILURE);
}

static void check_guards(driver *d, int32_t segment) {
    const plan *p = d->variant->plan;
    for (size_t i = 0; i < p->guards.count; i++)
        if (p->guards.at[i].segment == segment) check_guard(d, &p->guards.at[i]);
}

static void check_indices(driver *d, const graph_host_check *check, ir_value first) {
    ir_function *f = d->f;
    layout view = check_visited_view(&check->view);
    ir_value low = size(d, check->low), extent = size(d, check->extent), extents[TY_MAX_RANK], strides[TY_MAX_RANK];
    for (int i = 0; i < view.shape.rank; i++) {
        extents[i] = size(d, view.shape.at[i]);
        strides[i] = size(d, view.strides[i]);
    }
    ir_value offset = ir_int(f, 0);
    for (int i = 0; i < view.shape.rank; i++)
        offset = ir_add(f, offset, ir_mul(f, ir_repeat(f, extents[i]), strides[i]));
    ir_value index = ir_cast(f, ir_read(f, first, offset), TY_I64);
    fail_if(d, ir_less(f, index, low), check_failure(check));
    fail_if(d, ir_binary(f, OP_LE, extent, index), check_failure(check));
    for (int i = 0; i < view.shape.rank; i++) ir_end(f);
}

static void read_late_size(driver *d, int32_t slot, ir_value pointer) {
    ir_value read = ir_cast(d->f, ir_read(d->f, pointer, ir_int(d->f, 0)), TY_I64);
    read = ir_with_int(d->f, OP_MAX, ir_with_int(d->f, OP_MIN, read, HOST_CHECK_SIZE_LIMIT), -HOST_CHECK_SIZE_LIMIT);
    frame_set(d, FRAME_SLOTS + slot, read);
    reread_slots(d);
}

static void lower_host_check(driver *d, const step *s) {
    const plan_host_check *p = &d->variant->plan->host_checks.at[s->number];
    ir_value start = ir_as_pointer(d->f, place_address(d, s->places), p->dtype);
    ir_value first = ir_offset(d->f, start, size(d, p->host_check.view.offset));
    if (p->host_check.slot >= 0)
        read_late_size(d, p->host_check.slot, first);
    else
        check_indices(d, &p->host_check, first);
    if (p->segment) check_guards(d, p->segment);
}

/* Of one worker, in terms of the axes alone, since lay_out needs it before the run. */
static ir_value private_bytes(driver *d, const step *s) {
    const workspace_needs *needs = &d->kernels[kernel_number(d, s)].workspace;
    if (!needs->growth) return ir_int(d->f, needs->private_bytes);
    ir_value *bounds = ARENA_NEW(&d->f->memory, ir_value, needs->parameter_count);
    for (int i = 0; bounds && i < needs->parameter_count; i++)
        if (needs->growth[i])
            bounds[i] = size(d, sym_max(size_before_run(s->parameters[i].size, d->routine->axis_count), 0));
    return bounds ? phases_lower_private_bytes(d->f, needs, bounds) : IR_NONE;
}

static ir_value parameter_value(driver *d, const parameter *p) {
    if (p->slot < 0) return size(d, p->size);
    return p->slot < d->routine->variable_slots ? frame_get(d, FRAME_SLOTS + p->slot)
                                                : ir_int(d->f, d->routine->slots[p->slot]);
}

static ir_value packed_factor(const driver *d, const step *s) {
    int64_t offset = d->routine->is_prepared ? d->variant->packed_offsets[s - d->variant->plan->steps.at] : 0;
    return offset ? address_of(d, (location){BASE_WEIGHTS, offset}) : ir_int(d->f, 0);
}

/* What was computed with the export, and the steps that only end a body, have no function. */
static bool is_left_out(const driver *d, size_t number) {
    const step *s = &d->variant->plan->steps.at[number];
    return (d->routine->is_prepared && s->part != EACH_RUN) || s->kind == STEP_ELSE || s->kind == STEP_END ||
           s->kind == STEP_NEXT;
}

static void lower_launch(driver *d, const step *s) {
    ir_function *f = d->f;
    const kernel *k = d->variant->plan->kernels.at[s->number].kernel;
    ir_launch l = {.arguments = ir_array(f, TY_I64, k->argument_count + 1 + k->parameter_count)};
    l.parameters = ir_offset(f, l.arguments, ir_int(f, k->argument_count + 1));
    for (int32_t i = 0; i < k->argument_count; i++)
        ir_write(f, l.arguments, ir_int(f, i), place_address(d, &s->places[i]));
    ir_write(f, l.arguments, ir_int(f, k->argument_count), packed_factor(d, s));
    for (int32_t i = 0; i < k->parameter_count; i++)
        ir_write(f, l.parameters, ir_int(f, i), parameter_value(d, &s->parameters[i]));
    l.workspace = ir_as_pointer(f, frame_get(d, FRAME_KERNEL_WORKSPACE), TY_U8);
    l.threads = frame_get(d, FRAME_THREADS);
    l.pool = frame_get(d, FRAME_POOL);
    ir_value each = private_bytes(d, s);
    const llvm_object *compiled = &d->kernels[kernel_number(d, s)];
    for (int i = 0; i < compiled->phase_count; i++)
        phase_lower_run(f, ir_symbol(f, DRIVER_KERNEL_NAME "_%d", kernel_number(d, s), i), &compiled->workspace, each,
                        &l);
}

static void lower_copy(driver *d, const step *s) {
    ir_value to = place_address(d, &s->places[0]), from = place_address(d, &s->places[1]);
    copy_bytes(d, to, from, size(d, s->bytes));
}

static void call_step(const driver *d, ir_value function, bool may_fail) {
    ir_value result = IR_CALL_WITH(d->f, I32, function, d->frame);
    if (may_fail) ir_return_if(d->f, ir_with_int(d->f, OP_NE, result, TY_OK), result);
}

/* The step after this one and its bodies. */
static size_t step_after(const plan *p, size_t number) {
    const step *s = &p->steps.at[number];
    if (s->kind == STEP_IF) return (size_t)p->steps.at[s->target - 1].target;
    return s->kind == STEP_WHILE || s->kind == STEP_SCAN ? (size_t)s->target : number + 1;
}

static void call_steps(const driver *d, size_t first, size_t end) {
    const plan *p = d->variant->plan;
    for (size_t i = first; i < end; i = step_after(p, i)) {
        bool may_fail = p->steps.at[i].kind != STEP_KERNEL && p->steps.at[i].kind != STEP_COPY;
        if (!is_left_out(d, i)) call_step(d, ir_symbol(d->f, "step.%td.%zu", variant_number(d), i), may_fail);
    }
}

static void lower_if(driver *d, const step *s, size_t number) {
    ir_if(d->f, load(d, place_address(d, s->places), TY_BOOL));
    call_steps(d, number + 1, (size_t)s->target);
    ir_else(d->f);
    call_steps(d, (size_t)s->target, step_after(d->variant->plan, number));
    ir_end(d->f);
}

static void lower_while(driver *d, const step *s, size_t number) {
    ir_value goes_on = place_address(d, s->places);
    ir_repeat(d->f, ir_int(d->f, INT64_MAX));
    ir_return_if(d->f, ir_not(d->f, load(d, goes_on, TY_BOOL)), status(d, TY_OK));
    call_steps(d, number + 1, (size_t)s->target);
    ir_end(d->f);
}

static void lower_scan(driver *d, const step *s, size_t number) {
    frame_set(d, FRAME_SLOTS + s->number, ir_repeat(d->f, size(d, s->length)));
    call_steps(d, number + 1, (size_t)s->target);
    ir_end(d->f);
}

/* The switch has no default, nor has its twin in runtime/run.c: a new kind of step needs a case in each. */
static void lower_step(driver *d, size_t number) {
    const step *s = &d->variant->plan->steps.at[number];
    if (!begin_internal(d, ir_define(d->module, false, "step.%td.%zu", variant_number(d), number))) return;
    switch (s->kind) {
    case STEP_KERNEL: lower_launch(d, s); break;
    case STEP_COPY: lower_copy(d, s); break;
    case STEP_HOST_CHECK: lower_host_check(d, s); break;
    case STEP_GUARD: check_guard(d, &d->variant->plan->guards.at[s->number]); break;
    case STEP_IF: lower_if(d, s, number); break;
    case STEP_WHILE: lower_while(d, s, number); break;
    case STEP_SCAN: lower_scan(d, s, number); break;
    case STEP_ELSE:
    case STEP_END:
    case STEP_NEXT: break;
    case STEP_EXCHANGE: /* a function with a collective is refused when it is saved */
    case STEP_AWAIT: d->f->failed = !error_false(TY_ERROR_INTERNAL, "an exported plan has a collective"); break;
    }
    succeed(d);
}

/* Loads the numbers into their slots, and checks the guards that wait for no late size. */
static void lower_prologue(driver *d) {
    const routine *r = d->routine;
    if (!begin_internal(d, ir_define(d->module, false, "prologue.%td", variant_number(d)))) return;
    for (const routine_number *n = r->numbers.at; n < r->numbers.at + r->numbers.count; n++)
        frame_set(d, FRAME_SLOTS + n->slot, load_bits(d, address_of(d, n->from), n->dtype));
    reread_slots(d);
    check_guards(d, 0);
    succeed(d);
}

/* Moves the results into place, and reports the extents that the caller has asked for. */
static void lower_epilogue(driver *d) {
    const routine *r = d->routine;
    if (!begin_internal(d, ir_define(d->module, false, "epilogue.%td", variant_number(d)))) return;
    for (const routine_copy *c = d->variant->copies.at; c < d->variant->copies.at + d->variant->copies.count; c++) {
        ir_value to = address_of(d, c->to), from = address_of(d, c->from);
        copy_bytes(d, to, from, size(d, c->bytes));
    }
    for (const routine_report *report = r->reports.at; report < r->reports.at + r->reports.count; report++) {
        ir_value extent = size(d, report->extent);
        ir_if(d->f, ir_not(d->f, is_null(d, frame_get(d, base_word(d, report->to.base)))));
        ir_store(d->f, ir_as_pointer(d->f, address_of(d, report->to), TY_I64), extent, IR_NONE);
        ir_end(d->f);
    }
    succeed(d);
}

/* i64 lay_out(frame, start) puts the bins and then the kernels' workspace at an aligned address. It gives their bytes,
 * and those that aligning the caller's memory may skip. */
static void lower_lay_out(driver *d) {
    if (!begin_internal(d, ir_define(d->module, false, "lay_out.%td", variant_number(d)))) return;
    ir_function *f = d->f;
    ir_value start = ir_formal(f, I64), used = ir_int(f, 0), most = used, threads = frame_get(d, FRAME_THREADS);
    for (size_t i = 0; i < d->variant->bins.count; i++) {
        frame_set(d, bin_word(d, i), ir_add(f, start, used));
        used = ir_saturating_add(f, used, aligned(d, size(d, sym_max(d->variant->bins.at[i].bytes, 0))));
    }
    frame_set(d, FRAME_KERNEL_WORKSPACE, ir_add(f, start, used));
    threads = ir_assume(f, threads, 1, MAX_THREADS);
    int32_t seen = 0; /* kernels are numbered in the order of their first launch */
    for (const step *s = d->variant->plan->steps.at; s < d->variant->plan->steps.at + d->variant->plan->steps.count;
         s++) {
        if (s->kind != STEP_KERNEL) continue;
        const workspace_needs *needs = &d->kernels[kernel_number(d, s)].workspace;
        if (s->number < seen && !needs->growth) continue;
        seen += s->number == seen;
        most = ir_max(f, most, phases_lower_workspace_bytes(f, needs, private_bytes(d, s), threads));
    }
    ir_return(f, ir_with_int(f, OP_ADD, ir_saturating_add(f, used, most), PLAN_ALIGNMENT));
}

static ir_value call_lay_out(const driver *d, ir_value start) {
    return IR_CALL_WITH(d->f, I64, ir_symbol(d->f, "lay_out.%td", variant_number(d)), d->frame, start);
}

/* i32 run(frame, workspace, workspace_bytes) */
static void lower_variant_run(driver *d) {
    ptrdiff_t number = variant_number(d);
    if (!begin_internal(d, ir_define(d->module, false, "run.%td", number))) return;
    ir_function *f = d->f;
    ir_value workspace = ir_formal(f, I64), bytes = ir_formal(f, U64);
    fail_if(d, ir_less(f, bytes, ir_cast(f, call_lay_out(d, aligned(d, workspace)), TY_U64)), TY_ERROR_ARGUMENT);
    call_step(d, ir_symbol(f, "prologue.%td", number), true);
    call_steps(d, 0, d->variant->plan->steps.count);
    call_step(d, ir_symbol(f, "epilogue.%td", number), false);
    succeed(d);
}

static void lower_variant(driver *d, const routine_variant *variant) {
    d->variant = variant;
    lower_prologue(d);
    for (size_t i = 0; i < variant->plan->steps.count; i++)
        if (!is_left_out(d, i)) lower_step(d, i);
    lower_epilogue(d);
    lower_lay_out(d);
    lower_variant_run(d);
}

/* i64 most_bytes(frame) gives the most that any variant needs at extents up to the frame's, so that a workspace also
 * serves every smaller call. */
static void lower_most_bytes(driver *d) {
    const routine *r = d->routine;
    if (!begin_internal(d, ir_define(d->module, false, "most_bytes"))) return;
    ir_function *f = d->f;
    ir_value zero = ir_int(f, 0), largest = zero, most = zero,
             *extents = ARENA_NEW(&f->memory, ir_value, r->axis_count);
    for (int32_t i = 0; extents && i < r->axis_count; i++) {
        extents[i] = frame_get(d, FRAME_SLOTS + i);
        largest = ir_max(f, largest, extents[i]);
    }
    /* The last class leaves the frame's extents as they were. */
    for (d->variant = r->variants; extents && d->variant < r->variants + r->variant_count; d->variant++) {
        const size_class *c = &d->variant->size_class;
        for (int32_t i = 0; i < r->axis_count; i++)
            frame_set(d, FRAME_SLOTS + i, c->axes ? ir_with_int(f, OP_MIN, extents[i], c->axes[i].high) : extents[i]);
        ir_value bytes = call_lay_out(d, zero);
        most = ir_max(f, most, ir_select(f, ir_less(f, ir_int(f, c->floor), largest), bytes, zero));
    }
    ir_return(f, most);
}

static ir_value call_most_bytes(const driver *d) {
    return IR_CALL_WITH(d->f, I64, ir_symbol(d->f, "most_bytes"), d->frame);
}

/* The rest are the entry points. The helpers that begin with `take` add to the signature, so their order matters. */

static bool begin_entry(driver *d, const char *suffix) {
    d->f = ir_define(d->module, true, "%s_%s", d->routine->name, suffix);
    size_t bins = 0;
    for (size_t i = 0; i < d->routine->variant_count; i++)
        if (d->routine->variants[i].bins.count > bins) bins = d->routine->variants[i].bins.count;
    if (d->f) d->frame = ir_array(d->f, TY_I64, bin_word(d, bins));
    return d->f != NULL;
}

static ir_value take_address(const driver *d) { return ir_as_integer(d->f, ir_formal(d->f, ir_pointer(TY_U8))); }

static ir_value take_weights(const driver *d) {
    return d->routine->embeds_weights ? ir_as_integer(d->f, ir_symbol(d->f, DRIVER_WEIGHTS_NAME)) : take_address(d);
}

static void require_within(const driver *d, ir_value x, int64_t low, int64_t high, ir_value failure) {
    ir_value below = ir_with_int(d->f, OP_LT, x, low), above = ir_less(d->f, ir_int(d->f, high), x);
    ir_return_if(d->f, ir_binary(d->f, OP_OR, below, above), failure);
}

static void take_axes(const driver *d, ir_value failure) {
    for (int32_t i = 0; i < d->routine->axis_count; i++) {
        ir_value extent = ir_formal(d->f, I64);
        require_within(d, extent, 0, d->routine->axis_bounds[i], failure);
        frame_set(d, FRAME_SLOTS + i, extent);
    }
}

static void set_threads(const driver *d, ir_value count, ir_value failure) {
    count = ir_cast(d->f, count, TY_I64);
    require_within(d, count, 1, MAX_THREADS, failure);
    frame_set(d, FRAME_THREADS, count);
}

static void check_state_and_weights(const driver *d, ir_value state, ir_value weights) {
    if (d->routine->state_bytes) fail_if(d, is_null(d, state), TY_ERROR_ARGUMENT);
    if (d->routine->embeds_weights) return;
    fail_if(d, is_null(d, weights), TY_ERROR_ARGUMENT);
    ir_value fingerprint = load(d, weights, TY_I64);
    fail_if(d, ir_with_int(d->f, OP_NE, fingerprint, (int64_t)d->routine->fingerprint), TY_ERROR_ARGUMENT);
}

static void take_threads(const driver *d) {
    ir_function *f = d->f;
    ir_value pool = take_address(d);
    frame_set(d, FRAME_POOL, pool);
    ir_if(f, is_null(d, pool));
    frame_set(d, FRAME_THREADS, ir_int(f, 1));
    ir_else(f);
    set_threads(d, load(d, pool, TY_I32), status(d, TY_ERROR_ARGUMENT));
    ir_end(f);
}

static ir_value class_contains_axes(const driver *d) {
    ir_function *f = d->f;
    const extent_range *box = d->variant->size_class.axes;
    ir_value inside = ir_const(f, ir_vector(TY_BOOL, 1), true);
    for (int32_t i = 0; box && i < d->routine->axis_count; i++) {
        ir_value extent = frame_get(d, FRAME_SLOTS + i);
        inside = ir_binary(f, OP_AND, inside, ir_binary(f, OP_LE, ir_int(f, box[i].low), extent));
        inside = ir_binary(f, OP_AND, inside, ir_with_int(f, OP_LE, extent, box[i].high));
    }
    return inside;
}

static ir_value call_variant(const driver *d, ir_value workspace, ir_value bytes) {
    return IR_CALL_WITH(d->f, I32, ir_symbol(d->f, "run.%td", variant_number(d)), d->frame, workspace, bytes);
}

static void lower_run(driver *d) {
    const routine *r = d->routine;
    if (!begin_entry(d, "run")) return;
    for (int32_t i = 0; i < r->pointer_count; i++) frame_set(d, base_word(d, BASE_POINTERS + i), take_address(d));
    take_axes(d, status(d, TY_ERROR_SHAPE));
    ir_value state = r->state_bytes ? take_address(d) : ir_int(d->f, 0), weights = take_weights(d);
    check_state_and_weights(d, state, weights);
    frame_set(d, base_word(d, BASE_STATE), state);
    frame_set(d, base_word(d, BASE_WEIGHTS), weights);
    ir_value workspace = take_address(d), bytes = ir_formal(d->f, U64);
    take_threads(d);
    fail_if(d, is_null(d, workspace), TY_ERROR_ARGUMENT);
    fail_if(d, ir_less(d->f, bytes, ir_cast(d->f, call_most_bytes(d), TY_U64)), TY_ERROR_ARGUMENT);
    for (d->variant = r->variants; d->variant->size_class.axes; d->variant++) {
        ir_value chosen = class_contains_axes(d);
        ir_if(d->f, chosen);
        ir_return_if(d->f, chosen, call_variant(d, workspace, bytes));
        ir_end(d->f);
    }
    ir_return(d->f, call_variant(d, workspace, bytes));
}

static void lower_workspace_bytes(driver *d) {
    if (!begin_entry(d, "workspace_bytes")) return;
    ir_value zero = ir_int(d->f, 0);
    take_axes(d, zero);
    set_threads(d, ir_formal(d->f, I32), zero);
    ir_return(d->f, call_most_bytes(d));
}

static void lower_state_init(driver *d) {
    const routine *r = d->routine;
    if (!begin_entry(d, "state_init")) return;
    ir_function *f = d->f;
    ir_value state = take_address(d), weights = take_weights(d), stored = ir_int(f, r->stored_state_bytes);
    check_state_and_weights(d, state, weights);
    copy_bytes(d, state, ir_with_int(f, OP_ADD, weights, r->stored_state_offset), stored);
    ir_value rest = ir_as_pointer(f, ir_add(f, state, stored), TY_U8), zero = ir_const(f, I32, 0);
    ir_value rest_bytes = ir_int(f, r->state_bytes - r->stored_state_bytes);
    IR_CALL_WITH(f, ir_pointer(TY_U8), ir_symbol(f, "memset"), rest, zero, rest_bytes);
    succeed(d);
}

bool driver_lower(ir_module *m, const routine *r, const llvm_object *kernels) {
    driver d = {.module = m, .routine = r, .kernels = kernels};
    phases_lower_support(m);
    for (size_t i = 0; i < r->variant_count; i++) lower_variant(&d, &r->variants[i]);
    lower_most_bytes(&d);
    lower_run(&d);
    lower_workspace_bytes(&d);
    if (r->state_bytes) lower_state_init(&d);
    table_free(&d.sizes.known);
    return ir_module_finish(m);
}
