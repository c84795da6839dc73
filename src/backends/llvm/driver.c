/* A call's variables are in a frame of 64-bit words on the caller's stack, which each step's own small function reads,
 * so the object has no writable data and compiles in time linear in the plan. Sizes saturate rather than wrap. */
#include "backends/llvm/driver.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The frame: these words, then the variable slots, then the bases. */
enum { FRAME_THREADS, FRAME_THREAD_COUNT, FRAME_KERNEL_MEMORY, FRAME_SLOTS };
enum { MAX_THREADS = 1024 };

/* A constant, or the name of a value. */
typedef struct operand {
    char text[24];
} operand;

typedef struct driver {
    text *out;
    const routine *routine;
    const llvm_object *kernels;
    int64_t last_value;
    table sizes; /* the value that holds each sym, in the function in hand */
} driver;

/* @launch runs one phase. Its threads take ranges of items from a shared counter until none is left, so it does not
 * matter how many of the caller's tasks really run at once. A %work is the phase's function, its arguments, parameters
 * and shared memory, the first private memory and its size, the threads, the items and the grain; a %job adds the
 * counter, on a cache line of its own. */
static const char support[] =
    "%work = type { ptr, ptr, ptr, ptr, ptr, i64, i64, i64, i64 }\n"
    "%job = type { %work, [7 x i64], i64, [7 x i64] }\n"
    "%threads = type { i32, ptr, ptr }\n"
    "define internal void @task(ptr %job, i32 %thread) nounwind {\n"
    "  %fixed = load %work, ptr %job\n"
    "  %code = extractvalue %work %fixed, 0\n"
    "  %arguments = extractvalue %work %fixed, 1\n"
    "  %parameters = extractvalue %work %fixed, 2\n"
    "  %shared = extractvalue %work %fixed, 3\n"
    "  %first = extractvalue %work %fixed, 4\n"
    "  %each = extractvalue %work %fixed, 5\n"
    "  %count = extractvalue %work %fixed, 6\n"
    "  %items = extractvalue %work %fixed, 7\n"
    "  %grain = extractvalue %work %fixed, 8\n"
    "  %counter = getelementptr %job, ptr %job, i64 0, i32 2\n"
    "  %number = sext i32 %thread to i64\n"
    "  %skipped = mul i64 %number, %each\n"
    "  %own = getelementptr i8, ptr %first, i64 %skipped\n"
    "  br label %take\n"
    "take:\n"
    "  %begin = atomicrmw add ptr %counter, i64 %grain monotonic\n"
    "  %more = icmp slt i64 %begin, %items\n"
    "  br i1 %more, label %work, label %done\n"
    "work:\n"
    "  %stop = add i64 %begin, %grain\n"
    "  %end = call i64 @llvm.smin.i64(i64 %stop, i64 %items)\n"
    "  call i64 %code(ptr %arguments, ptr %parameters, ptr %shared, ptr %own, i64 %count, i64 %begin, i64 %end)\n"
    "  br label %take\n"
    "done:\n"
    "  ret void\n"
    "}\n"
    "define internal void @launch(ptr %code, ptr %arguments, ptr %parameters, ptr %shared, i64 %shared_bytes,\n"
    "                             i64 %each, i64 %count, ptr %threads) nounwind {\n"
    "  %job = alloca %job, align 64\n"
    "  %first = getelementptr i8, ptr %shared, i64 %shared_bytes\n"
    "  %items = call i64 %code(ptr %arguments, ptr %parameters, ptr %shared, ptr %first, i64 %count, i64 0, i64 0)\n"
    "  %width = call i64 @llvm.smin.i64(i64 %items, i64 %count)\n"
    "  %parallel = icmp sgt i64 %width, 1\n"
    "  br i1 %parallel, label %share, label %alone\n"
    "alone:\n"
    "  call i64 %code(ptr %arguments, ptr %parameters, ptr %shared, ptr %first, i64 %count, i64 0, i64 %items)\n"
    "  ret void\n"
    "share:\n"
    "  %ranges = mul i64 %count, 32\n"
    "  %even = sdiv i64 %items, %ranges\n"
    "  %grain = call i64 @llvm.smax.i64(i64 %even, i64 1)\n"
    "  %job0 = insertvalue %job zeroinitializer, ptr %code, 0, 0\n"
    "  %job1 = insertvalue %job %job0, ptr %arguments, 0, 1\n"
    "  %job2 = insertvalue %job %job1, ptr %parameters, 0, 2\n"
    "  %job3 = insertvalue %job %job2, ptr %shared, 0, 3\n"
    "  %job4 = insertvalue %job %job3, ptr %first, 0, 4\n"
    "  %job5 = insertvalue %job %job4, i64 %each, 0, 5\n"
    "  %job6 = insertvalue %job %job5, i64 %count, 0, 6\n"
    "  %job7 = insertvalue %job %job6, i64 %items, 0, 7\n"
    "  %job8 = insertvalue %job %job7, i64 %grain, 0, 8\n"
    "  store %job %job8, ptr %job\n"
    "  %pool = load %threads, ptr %threads\n"
    "  %run = extractvalue %threads %pool, 1\n"
    "  %user = extractvalue %threads %pool, 2\n"
    "  call void %run(ptr @task, ptr %job, ptr %user)\n"
    "  ret void\n"
    "}\n";

static operand constant(int64_t number) {
    operand o;
    snprintf(o.text, sizeof o.text, "%" PRId64, number);
    return o;
}

static operand numbered(int64_t number) {
    operand o;
    snprintf(o.text, sizeof o.text, "%%t%" PRId64, number);
    return o;
}

/* Prints an instruction, and gives its result. */
PRINTF_LIKE(2, 3) static operand value(driver *d, const char *format, ...) {
    char instruction[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(instruction, sizeof instruction, format, arguments);
    va_end(arguments);
    operand result = numbered(++d->last_value);
    text_printf(d->out, "  %s = %s\n", result.text, instruction);
    return result;
}

static operand intrinsic(driver *d, const char *name, operand a, operand b) {
    return value(d, "call i64 @llvm.%s.i64(i64 %s, i64 %s)", name, a.text, b.text);
}

static operand sum(driver *d, operand a, operand b) { return intrinsic(d, "sadd.sat", a, b); }

static operand product(driver *d, operand a, operand b) {
    return value(d, "call i64 @llvm.smul.fix.sat.i64(i64 %s, i64 %s, i32 0)", a.text, b.text);
}

static operand aligned(driver *d, operand bytes) {
    return value(d, "and i64 %s, -%d", sum(d, bytes, constant(PLAN_ALIGNMENT - 1)).text, PLAN_ALIGNMENT);
}

/* As sym_floor_div. */
static operand quotient(driver *d, operand a, operand b) {
    operand divisor = intrinsic(d, "smax", b, constant(1));
    operand truncated = value(d, "sdiv i64 %s, %s", a.text, divisor.text);
    operand borrow = value(d, "ashr i64 %s, 63", value(d, "srem i64 %s, %s", a.text, divisor.text).text);
    operand floored = value(d, "add i64 %s, %s", truncated.text, borrow.text);
    return value(d, "select i1 %s, i64 %s, i64 0", value(d, "icmp sgt i64 %s, 0", b.text).text, floored.text);
}

static operand word_address(driver *d, const char *array, int64_t word) {
    return value(d, "getelementptr i64, ptr %s, i64 %" PRId64, array, word);
}

static operand frame_get(driver *d, const char *type, int64_t word) {
    return value(d, "load %s, ptr %s", type, word_address(d, "%frame", word).text);
}

static void put_word(driver *d, const char *array, int64_t word, const char *type, const char *stored) {
    text_printf(d->out, "  store %s %s, ptr %s\n", type, stored, word_address(d, array, word).text);
}

static int64_t base_word(const driver *d, int64_t base) { return FRAME_SLOTS + d->routine->variable_slots + base; }

static operand slot_value(driver *d, int64_t slot) {
    return slot < d->routine->variable_slots ? frame_get(d, "i64", FRAME_SLOTS + slot)
                                             : constant(d->routine->slots[slot]);
}

static operand size_value(driver *d, sym size);

static operand compute_size(driver *d, sym_parts parts) {
    if (parts.form == SYM_SYMBOL) return frame_get(d, "i64", FRAME_SLOTS + parts.a);
    operand a = size_value(d, parts.a), b = size_value(d, parts.b);
    if (parts.form == SYM_MIN || parts.form == SYM_MAX)
        return intrinsic(d, parts.form == SYM_MIN ? "smin" : "smax", a, b);
    return (parts.form == SYM_SUM ? sum : parts.form == SYM_PRODUCT ? product : quotient)(d, a, b);
}

/* Only where the code has not branched, but to fail, since the function began. */
static operand size_value(driver *d, sym size) {
    d->out->failed |= size == SYM_INVALID;
    if (d->out->failed || sym_is_constant(size)) return constant(size);
    const int64_t *known = table_find(&d->sizes, &size, sizeof size);
    if (known) return numbered(*known);
    operand computed = compute_size(d, sym_take_apart(size));
    d->out->failed |= !table_insert(&d->sizes, &size, sizeof size, d->last_value);
    return computed;
}

static operand address_of(driver *d, location at) {
    return value(d, "getelementptr i8, ptr %s, i64 %" PRId64, frame_get(d, "ptr", base_word(d, at.base)).text,
                 at.offset);
}

static operand element_address(driver *d, operand start, operand index, size_t element_bytes) {
    return value(d, "getelementptr [%zu x i8], ptr %s, i64 %s", element_bytes, start.text, index.text);
}

static operand place_address(driver *d, const place *at) {
    operand start = address_of(d, d->routine->storages[at->storage]);
    return element_address(d, start, size_value(d, at->offset), (size_t)at->element_bytes);
}

static operand load_element(driver *d, operand address, ty_dtype dtype, bool keep_sign) {
    size_t bits = 8 * dtype_size(dtype);
    operand loaded = value(d, "load i%zu, ptr %s, align 1", bits, address.text);
    if (dtype == TY_BOOL) return value(d, "zext i1 %s to i64", value(d, "icmp ne i8 %s, 0", loaded.text).text);
    const char *extension = keep_sign && dtype_is_signed_integer(dtype) ? "sext" : "zext";
    return bits == 64 ? loaded : value(d, "%s i%zu %s to i64", extension, bits, loaded.text);
}

static void copy_bytes(driver *d, const char *to, const char *from, operand bytes) {
    text_printf(d->out, "  call void @llvm.memcpy.p0.p0.i64(ptr %s, ptr %s, i64 %s, i1 false)\n", to, from, bytes.text);
}

static void return_if(driver *d, operand condition, const char *result) {
    int64_t label = ++d->last_value;
    text_printf(d->out, "  br i1 %s, label %%leave%" PRId64 ", label %%stay%" PRId64 "\n", condition.text, label,
                label);
    text_printf(d->out, "leave%" PRId64 ":\n  ret %s\nstay%" PRId64 ":\n", label, result, label);
}

static void fail_if(driver *d, operand condition, ty_status status) {
    char result[16];
    snprintf(result, sizeof result, "i32 %d", (int)status);
    return_if(d, condition, result);
}

static void end_function(driver *d, const char *type, const char *result) {
    text_printf(d->out, "  ret %s %s\n}\n", type, result);
    table_free(&d->sizes);
}

static void check_guards(driver *d, int32_t segment) {
    const plan *p = d->routine->plan;
    for (const graph_guard *guard = p->guards.at; guard < p->guards.at + p->guards.count; guard++) {
        if (guard->segment != segment) continue;
        operand low = size_value(d, guard->low), high = size_value(d, guard->high);
        fail_if(d, value(d, "icmp sgt i64 %s, %s", low.text, high.text), TY_ERROR_INDEX);
    }
}

/* A view's sizes as values, with the range that its elements must lie in. */
typedef struct checked_view {
    const plan_host_check *host_check;
    operand extents[TY_MAX_RANK], strides[TY_MAX_RANK], low, extent;
} checked_view;

static void check_from_axis(driver *d, const checked_view *v, int axis, operand address) {
    if (axis == v->host_check->host_check.view.shape.rank) {
        operand index = load_element(d, address, v->host_check->dtype, true);
        ty_status status = strchr(v->host_check->host_check.op_name, ':') ? TY_ERROR_ARGUMENT : TY_ERROR_INDEX;
        fail_if(d, value(d, "icmp slt i64 %s, %s", index.text, v->low.text), status);
        fail_if(d, value(d, "icmp sge i64 %s, %s", index.text, v->extent.text), status);
        return;
    }
    int64_t n = ++d->last_value;
    text_printf(d->out, "  br label %%before%" PRId64 "\nbefore%" PRId64 ":\n", n, n);
    text_printf(d->out, "  br label %%test%" PRId64 "\ntest%" PRId64 ":\n", n, n);
    operand i = value(d, "phi i64 [0, %%before%" PRId64 "], [%%next%" PRId64 ", %%again%" PRId64 "]", n, n, n);
    text_printf(d->out, "  br i1 %s, label %%body%" PRId64 ", label %%after%" PRId64 "\nbody%" PRId64 ":\n",
                value(d, "icmp slt i64 %s, %s", i.text, v->extents[axis].text).text, n, n, n);
    operand steps = value(d, "mul i64 %s, %s", i.text, v->strides[axis].text);
    check_from_axis(d, v, axis + 1, element_address(d, address, steps, dtype_size(v->host_check->dtype)));
    text_printf(d->out, "  br label %%again%" PRId64 "\nagain%" PRId64 ":\n", n, n);
    text_printf(d->out, "  %%next%" PRId64 " = add i64 %s, 1\n", n, i.text);
    text_printf(d->out, "  br label %%test%" PRId64 "\nafter%" PRId64 ":\n", n, n);
}

static void print_host_check(driver *d, const step *s, int32_t *bindings_done) {
    const plan_host_check *p = &d->routine->plan->host_checks.at[s->number];
    const layout *view = &p->host_check.view;
    operand start = place_address(d, s->places);
    start = element_address(d, start, size_value(d, view->offset), dtype_size(p->dtype));
    if (p->host_check.slot >= 0) {
        operand size = intrinsic(d, "smin", load_element(d, start, p->dtype, true), constant(d->routine->size_limit));
        size = intrinsic(d, "smax", size, constant(-d->routine->size_limit));
        put_word(d, "%frame", FRAME_SLOTS + p->host_check.slot, "i64", size.text);
        check_guards(d, ++*bindings_done);
        return;
    }
    checked_view v = {.host_check = p, .low = size_value(d, p->host_check.low)};
    v.extent = size_value(d, p->host_check.extent);
    for (int i = 0; i < view->shape.rank; i++) {
        v.extents[i] = size_value(d, view->strides[i] == 0 ? sym_min(view->shape.at[i], 1) : view->shape.at[i]);
        v.strides[i] = size_value(d, view->strides[i]);
    }
    check_from_axis(d, &v, 0, start);
}

/* As workspace_private_bytes. It is needed before the run, when only the axes are known. */
static operand private_bytes(driver *d, const step *s) {
    const workspace_needs *needs = &d->kernels[s->number].workspace;
    operand grown = constant(0);
    for (int i = 0; i < needs->parameter_count; i++) {
        if (!needs->growth[i]) continue;
        sym size = s->parameters[i].size;
        size = sym_max(sym_last_slot(size) < d->routine->axis_count ? size : sym_high(size), 0);
        grown = sum(d, grown, product(d, size_value(d, size), constant(needs->growth[i])));
    }
    return needs->growth ? sum(d, aligned(d, grown), constant(needs->private_bytes)) : constant(needs->private_bytes);
}

static void print_launch(driver *d, const step *s) {
    const kernel *k = d->routine->plan->kernels.at[s->number].kernel;
    text_printf(d->out, "  %%arguments = alloca [%d x ptr]\n", k->argument_count);
    text_printf(d->out, "  %%parameters = alloca [%d x i64]\n", k->parameter_count);
    for (int32_t i = 0; i < k->argument_count; i++)
        put_word(d, "%arguments", i, "ptr", place_address(d, &s->places[i]).text);
    for (int32_t i = 0; i < k->parameter_count; i++) {
        const parameter *p = &s->parameters[i];
        put_word(d, "%parameters", i, "i64", (p->slot >= 0 ? slot_value(d, p->slot) : size_value(d, p->size)).text);
    }
    operand memory = frame_get(d, "ptr", FRAME_KERNEL_MEMORY), each = private_bytes(d, s);
    operand count = frame_get(d, "i64", FRAME_THREAD_COUNT), threads = frame_get(d, "ptr", FRAME_THREADS);
    for (int i = 0; i < d->kernels[s->number].phase_count; i++) {
        text_printf(d->out, "  call void @launch(ptr @" DRIVER_KERNEL_NAME "_%d, ptr %%arguments, ptr %%parameters, ",
                    s->number, i);
        text_printf(d->out, "ptr %s, i64 %" PRId64 ", i64 %s, i64 %s, ptr %s)\n", memory.text,
                    d->kernels[s->number].workspace.shared_bytes, each.text, count.text, threads.text);
    }
}

static void begin_step(const driver *d, size_t number) {
    text_printf(d->out, "define internal i32 @step.%zu(ptr %%frame) nounwind {\n", number);
}

static void print_first_step(driver *d) {
    const routine *r = d->routine;
    begin_step(d, 0);
    for (const routine_number *n = r->numbers.at; n < r->numbers.at + r->numbers.count; n++)
        put_word(d, "%frame", FRAME_SLOTS + n->slot, "i64",
                 load_element(d, address_of(d, n->from), n->dtype, false).text);
    check_guards(d, 0);
    end_function(d, "i32", "0");
}

static void print_last_step(driver *d) {
    const routine *r = d->routine;
    begin_step(d, r->plan->steps.count + 1);
    for (const routine_copy *c = r->copies.at; c < r->copies.at + r->copies.count; c++) {
        operand to = address_of(d, c->to), from = address_of(d, c->from);
        copy_bytes(d, to.text, from.text, size_value(d, c->bytes));
    }
    text_printf(d->out, "  %%unwanted = alloca i64\n");
    for (const routine_report *report = r->reports.at; report < r->reports.at + r->reports.count; report++) {
        operand absent = value(d, "icmp eq ptr %s, null", frame_get(d, "ptr", base_word(d, report->to.base)).text);
        operand to = value(d, "select i1 %s, ptr %%unwanted, ptr %s", absent.text, address_of(d, report->to).text);
        text_printf(d->out, "  store i64 %s, ptr %s\n", size_value(d, report->extent).text, to.text);
    }
    end_function(d, "i32", "0");
}

static void print_steps(driver *d) {
    const plan *p = d->routine->plan;
    int32_t bindings_done = 0;
    print_first_step(d);
    for (size_t i = 0; i < p->steps.count; i++) {
        const step *s = &p->steps.at[i];
        begin_step(d, i + 1);
        if (s->kind == STEP_KERNEL) print_launch(d, s);
        if (s->kind == STEP_HOST_CHECK) print_host_check(d, s, &bindings_done);
        if (s->kind == STEP_COPY) {
            operand to = place_address(d, &s->places[0]), from = place_address(d, &s->places[1]);
            copy_bytes(d, to.text, from.text, size_value(d, s->bytes));
        }
        end_function(d, "i32", "0");
    }
    print_last_step(d);
}

/* @lay_out places the bins and the kernels' memory from an aligned start, and gives the bytes that they take. */
static void print_lay_out(driver *d) {
    const routine *r = d->routine;
    text_printf(d->out, "define internal i64 @lay_out(ptr %%frame, ptr %%start) nounwind {\n");
    operand used = constant(0), most = constant(0), count = frame_get(d, "i64", FRAME_THREAD_COUNT);
    for (size_t i = 0; i <= r->bins.count; i++) {
        int64_t word =
            i < r->bins.count ? base_word(d, BASE_POINTERS + r->pointer_count + (int64_t)i) : FRAME_KERNEL_MEMORY;
        put_word(d, "%frame", word, "ptr", value(d, "getelementptr i8, ptr %%start, i64 %s", used.text).text);
        if (i < r->bins.count) used = sum(d, used, aligned(d, size_value(d, sym_max(r->bins.at[i], 0))));
    }
    int32_t seen = 0; /* kernels are numbered in the order of their first launch */
    for (const step *s = r->plan->steps.at; s < r->plan->steps.at + r->plan->steps.count; s++) {
        if (s->kind != STEP_KERNEL || (s->number < seen && !d->kernels[s->number].workspace.growth)) continue;
        seen += s->number == seen;
        operand all = product(d, private_bytes(d, s), count);
        most = intrinsic(d, "smax", most, sum(d, all, constant(d->kernels[s->number].workspace.shared_bytes)));
    }
    end_function(d, "i64", sum(d, sum(d, used, most), constant(PLAN_ALIGNMENT)).text);
}

static void print_axis_parameters(const driver *d) {
    for (int32_t i = 0; i < d->routine->axis_count; i++) text_printf(d->out, "i64 %%axis%d, ", i);
}

/* Opens the body of an entry point, and gives whether an axis is out of range. */
static operand open_frame(driver *d) {
    const routine *r = d->routine;
    text_printf(d->out, " nounwind {\n  %%frame = alloca [%" PRId64 " x i64]\n",
                base_word(d, BASE_POINTERS + r->pointer_count + (int64_t)r->bins.count));
    operand wrong = {"false"};
    for (int32_t i = 0; i < r->axis_count; i++) {
        operand extent = value(d, "add i64 %%axis%d, 0", i);
        put_word(d, "%frame", FRAME_SLOTS + i, "i64", extent.text);
        wrong = value(d, "or i1 %s, %s", wrong.text,
                      value(d, "icmp ugt i64 %s, %" PRId64, extent.text, r->axis_bounds[i]).text);
    }
    return wrong;
}

/* Gives whether the count is out of range. */
static operand set_thread_count(driver *d, const char *count) {
    put_word(d, "%frame", FRAME_THREAD_COUNT, "i64", value(d, "sext i32 %s to i64", count).text);
    return value(d, "icmp uge i32 %s, %d", value(d, "sub i32 %s, 1", count).text, MAX_THREADS);
}

static void print_workspace_bytes(driver *d) {
    text_printf(d->out, "define i64 @%s_workspace_bytes(", d->routine->name);
    print_axis_parameters(d);
    text_printf(d->out, "i32 %%count)");
    return_if(d, open_frame(d), "i64 0");
    return_if(d, set_thread_count(d, "%count"), "i64 0");
    end_function(d, "i64", value(d, "call i64 @lay_out(ptr %%frame, ptr null)").text);
}

static const char *weights_of(const routine *r) { return r->embeds_weights ? "@weights" : "%weights"; }

static void check_memory(driver *d) {
    const routine *r = d->routine;
    if (r->state_bytes) fail_if(d, value(d, "icmp eq ptr %%state, null"), TY_ERROR_ARGUMENT);
    if (r->embeds_weights) return;
    fail_if(d, value(d, "icmp eq ptr %%weights, null"), TY_ERROR_ARGUMENT);
    operand first = value(d, "load i64, ptr %%weights, align 1");
    fail_if(d, value(d, "icmp ne i64 %s, %" PRId64, first.text, (int64_t)r->fingerprint), TY_ERROR_ARGUMENT);
}

static void print_state_init(driver *d) {
    const routine *r = d->routine;
    text_printf(d->out, "define i32 @%s_state_init(ptr %%state%s) nounwind {\n", r->name,
                r->embeds_weights ? "" : ", ptr %weights");
    check_memory(d);
    operand stored = value(d, "getelementptr i8, ptr %s, i64 %" PRId64, weights_of(r), r->stored_state_offset);
    copy_bytes(d, "%state", stored.text, constant(r->stored_state_bytes));
    text_printf(d->out, "  call void @llvm.memset.p0.i64(ptr %s, i8 0, i64 %" PRId64 ", i1 false)\n",
                value(d, "getelementptr i8, ptr %%state, i64 %" PRId64, r->stored_state_bytes).text,
                r->state_bytes - r->stored_state_bytes);
    end_function(d, "i32", "0");
}

static void take_threads_and_workspace(driver *d) {
    operand alone = value(d, "icmp eq ptr %%threads, null");
    operand threads = value(d, "select i1 %s, ptr @one_thread, ptr %%threads", alone.text);
    put_word(d, "%frame", FRAME_THREADS, "ptr", threads.text);
    fail_if(d, set_thread_count(d, value(d, "load i32, ptr %s", threads.text).text), TY_ERROR_ARGUMENT);
    fail_if(d, value(d, "icmp eq ptr %%workspace, null"), TY_ERROR_ARGUMENT);
    operand start = aligned(d, value(d, "ptrtoint ptr %%workspace to i64"));
    operand needed =
        value(d, "call i64 @lay_out(ptr %%frame, ptr %s)", value(d, "inttoptr i64 %s to ptr", start.text).text);
    fail_if(d, value(d, "icmp ult i64 %%workspace_bytes, %s", needed.text), TY_ERROR_ARGUMENT);
}

static void print_run(driver *d) {
    const routine *r = d->routine;
    text_printf(d->out, "define i32 @%s_run(", r->name);
    for (int32_t i = 0; i < r->pointer_count; i++) text_printf(d->out, "ptr %%pointer%d, ", i);
    print_axis_parameters(d);
    text_printf(d->out, "%s%sptr %%workspace, i64 %%workspace_bytes, ptr %%threads)",
                r->state_bytes ? "ptr %state, " : "", r->embeds_weights ? "" : "ptr %weights, ");
    fail_if(d, open_frame(d), TY_ERROR_SHAPE);
    check_memory(d);
    take_threads_and_workspace(d);
    put_word(d, "%frame", base_word(d, BASE_WEIGHTS), "ptr", weights_of(r));
    put_word(d, "%frame", base_word(d, BASE_STATE), "ptr", r->state_bytes ? "%state" : "null");
    for (int32_t i = 0; i < r->pointer_count; i++)
        put_word(d, "%frame", base_word(d, BASE_POINTERS + i), "ptr",
                 value(d, "bitcast ptr %%pointer%d to ptr", i).text);
    for (size_t i = 0; i < r->plan->steps.count + 2; i++) {
        operand status = value(d, "call i32 @step.%zu(ptr %%frame)", i);
        if (i > 0 && (i > r->plan->steps.count || r->plan->steps.at[i - 1].kind != STEP_HOST_CHECK)) continue;
        char result[32];
        snprintf(result, sizeof result, "i32 %s", status.text);
        return_if(d, value(d, "icmp ne i32 %s, 0", status.text), result);
    }
    end_function(d, "i32", "0");
}

void driver_print(text *out, const routine *r, const llvm_object *kernels) {
    driver d = {.out = out, .routine = r, .kernels = kernels};
    text_append(out, support, sizeof support - 1);
    text_printf(out, "@one_thread = private constant i32 1\n");
    if (r->embeds_weights)
        text_printf(out, "@weights = private global i8 0, section \"" DRIVER_WEIGHTS_SECTION "\", align %d\n",
                    PLAN_ALIGNMENT);
    print_steps(&d);
    print_lay_out(&d);
    print_workspace_bytes(&d);
    if (r->state_bytes) print_state_init(&d);
    print_run(&d);
}
