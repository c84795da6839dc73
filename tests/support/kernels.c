#include "kernels.h"

#include "fence.h"
#include "schedule/kernel/describe.h"
#include "schedule/kernel/verify.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST 256

typedef struct array {
    int64_t count, origin;
    void *contents, *result;
} array;

static arena memory;
static kernel built;
static kernel_stage *stage;
static int64_t extents[128];
static char letters[KERNEL_MAX_AXES + 1];
static array arrays[MOST];
static scalar parameters[4 * MOST];
static uint64_t random_state;
static bool transient;

void kernels_start(const char *sizes) {
    arena_free(&memory);
    built = (kernel){.stages = ARENA_NEW(&memory, kernel_stage, KERNEL_MAX_STAGES)};
    built.arguments = ARENA_NEW(&memory, kernel_argument, MOST);
    built.scratches = ARENA_NEW(&memory, kernel_scratch, 10);
    random_state = 1;
    transient = true;
    for (char *next; *sizes; sizes = next + (*next == ' ')) extents[(int)*sizes] = strtol(sizes + 1, &next, 10);
}

void kernels_rows(int row_axes) { built.row_axes = row_axes; }
void kernels_transient(bool is_transient) { transient = is_transient; }

static value_id add_value(kernel_value v) {
    assert_true(stage->value_count < 4 * MOST);
    int operands = v.kind == VALUE_OP ? op_table[v.op].arity : v.kind == VALUE_LOAD;
    for (int i = operands; i < 3; i++) v.operands[i] = NO_VALUE;
    stage->values[stage->value_count] = v;
    return stage->value_count++;
}

static value_id size(int64_t x, bool may_vary) {
    return add_value((kernel_value){.kind = VALUE_CONST, .dtype = TY_I64, .bits = (scalar)x, .is_size = may_vary});
}

void kernels_stage(stage_kind kind, const char *outer, const char *inner) {
    snprintf(letters, sizeof letters, "%s%s", outer, inner);
    stage = &built.stages[built.stage_count++];
    *stage = (kernel_stage){.kind = kind, .axis_count = (int)strlen(letters), .outer_count = (int)strlen(outer)};
    stage->values = ARENA_NEW(&memory, kernel_value, (4 * MOST));
    stage->stores = ARENA_NEW(&memory, kernel_store, MOST);
    for (int i = 0; letters[i]; i++)
        add_value((kernel_value){.kind = VALUE_AXIS, .dtype = TY_I64, .axes = 1U << i, .number = i});
    for (int i = 0; letters[i]; i++) {
        kernel_axis *axis = &stage->axes[i];
        *axis = (kernel_axis){size(extents[(int)letters[i]], true), 1};
        while (axis->magnitude < extents[(int)letters[i]]) axis->magnitude *= 4;
    }
}

value_id kernels_axis(char letter) { return (value_id)(strchr(letters, letter) - letters); }

value_id kernels_number(ty_dtype dtype, double value) {
    return add_value((kernel_value){.kind = VALUE_CONST, .dtype = dtype, .bits = scalar_from_double(value, dtype)});
}

value_id kernels_op(op o, value_id a, value_id b, value_id c) {
    kernel_value v = {.kind = VALUE_OP, .op = o, .operands = {a, b, c}};
    v.dtype = op_is_comparison(o)     ? TY_BOOL
              : op_gives_positions(o) ? TY_I64
                                      : stage->values[o == OP_WHERE ? b : a].dtype;
    for (int i = 0; i < op_table[o].arity; i++) v.axes |= stage->values[v.operands[i]].axes;
    if (op_is(o, OP_CLASS_REDUCE)) v.axes &= outer_axes(stage);
    if (op_is(o, OP_CLASS_SCAN)) v.axes |= inner_axes(stage);
    return add_value(v);
}

value_id kernels_cast(op o, ty_dtype to, value_id x) {
    value_id cast = kernels_op(o, x, NO_VALUE, NO_VALUE);
    stage->values[cast].dtype = to;
    return cast;
}

static kernel_access parse_layout(const char *layout, array *a) {
    kernel_access access = {.scratch = isdigit(*layout), .terms = ARENA_NEW(&memory, kernel_term, 16)};
    if (access.scratch) access.number = *layout++ - '0';
    *a = (array){.count = 1};
    int64_t span = 1;
    bool grouped = false;
    for (const char *at = layout + strlen(layout); at-- > layout;) {
        if (isalpha(*at)) {
            int before = at > layout ? at[-1] : 0;
            int64_t factor = isdigit(before) ? before - '0' : before == '-' ? -1 : 1, stride = factor * a->count;
            access.terms[access.term_count++] = (kernel_term){kernels_axis(*at), size(stride, stride != 1)};
            span += (extents[(int)*at] - 1) * llabs(factor);
            if (factor < 0) a->origin -= stride * (extents[(int)*at] - 1);
        }
        grouped = *at == ')' || (grouped && *at != '(');
        if (grouped) continue;
        a->count *= span;
        span = 1;
    }
    return access;
}

static double uniform(void) {
    random_state = random_state * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (double)(random_state >> 11) * 0x1p-52 - 1;
}

static int32_t add_argument(ty_dtype dtype, array a, const void *contents, bool written) {
    size_t bytes = dtype_size(dtype);
    a.contents = arena_allocate(&memory, (size_t)a.count, bytes);
    a.result = arena_allocate(&memory, (size_t)a.count, bytes);
    for (int64_t i = 0; !contents && i < a.count; i++) {
        double x = dtype_is_float(dtype) ? uniform() : floor(uniform() * (dtype == TY_BOOL ? 1 : 100));
        scalar_store((char *)a.contents + i * (int64_t)bytes, dtype, scalar_from_double(x, dtype));
    }
    if (contents) memcpy(a.contents, contents, (size_t)a.count * bytes);
    assert_true(built.argument_count < MOST);
    arrays[built.argument_count] = a;
    built.arguments[built.argument_count] = (kernel_argument){.dtype = dtype, .written = written};
    return built.argument_count++;
}

static value_id add_load(ty_dtype dtype, const char *layout, value_id mask, const void *contents) {
    array a;
    kernel_value v = {.kind = VALUE_LOAD, .dtype = dtype, .operands = {mask}, .access = parse_layout(layout, &a)};
    if (!v.access.scratch) v.access.number = add_argument(dtype, a, contents, false);
    for (int i = 0; i < v.access.term_count; i++) v.axes |= stage->values[v.access.terms[i].index].axes;
    if (v.access.scratch) v.axes |= (1U << built.row_axes) - 1;
    if (mask != NO_VALUE) v.axes |= stage->values[mask].axes;
    return add_value(v);
}

value_id kernels_load(ty_dtype dtype, const char *layout, value_id mask) { return add_load(dtype, layout, mask, NULL); }

value_id kernels_load_from(ty_dtype dtype, const char *layout, const void *contents) {
    return add_load(dtype, layout, NO_VALUE, contents);
}

void kernels_store(const char *layout, value_id value) {
    array a;
    kernel_access access = parse_layout(layout, &a);
    ty_dtype dtype = stage->values[value].dtype;
    if (access.scratch)
        built.scratches[built.scratch_count++] =
            (kernel_scratch){.dtype = dtype, .row_elements = a.count, .transient = transient};
    else
        access.number = add_argument(dtype, a, NULL, true);
    stage->stores[stage->store_count++] = (kernel_store){access, value, false};
}

void kernels_scatter(int64_t rows, value_id index, const char *layout, value_id value) {
    array a;
    kernel_access access = parse_layout(layout, &a);
    access.terms[access.term_count++] = (kernel_term){index, size(a.count, a.count != 1)};
    a.count *= rows;
    access.number = add_argument(stage->values[value].dtype, a, NULL, true);
    stage->stores[stage->store_count++] = (kernel_store){access, value, true};
}

kernel *kernels_finish(void) {
    if (!kernel_describe(&built, &memory) || !kernel_verify(&built, "the test"))
        fail_msg("%s", error_current()->message);
    return &built;
}

/* Turns the sizes into parameters, or back. */
static void set_sizes(value_kind kind) {
    built.parameter_count = 0;
    for (kernel_stage *s = built.stages; s < built.stages + built.stage_count; s++) {
        for (kernel_value *v = s->values; v < s->values + s->value_count; v++) {
            if (!v->is_size) continue;
            v->kind = kind;
            v->number = built.parameter_count;
            parameters[built.parameter_count++] = v->bits;
        }
    }
}

static size_t bytes_of(int argument) {
    return (size_t)arrays[argument].count * dtype_size(built.arguments[argument].dtype);
}

static void launch_fenced(const backend *b, program p, int threads) {
    fenced places[MOST];
    void *addresses[MOST];
    for (int i = 0; i < built.argument_count; i++) {
        places[i] = fence(bytes_of(i), threads == 1);
        memcpy(places[i].data, arrays[i].contents, bytes_of(i));
        addresses[i] = places[i].data + (size_t)arrays[i].origin * dtype_size(built.arguments[i].dtype);
    }
    size_t bytes = (b->workspace_bytes(p, parameters, threads) + 63) / 64 * 64;
    fenced workspace = fence(bytes, true);
    assert_int_equal(b->launch(p, &(launch){addresses, parameters, threads, workspace.data, false}), TY_OK);
    fence_free(workspace);
    for (int i = 0; i < built.argument_count; i++) {
        memcpy(arrays[i].result, places[i].data, bytes_of(i));
        fence_free(places[i]);
    }
}

/* In device memory of exactly the right sizes. On several threads, no argument is aligned beyond its elements. */
static void launch_on_device(const backend *b, program p, int threads) {
    char *blocks[MOST], *places[MOST];
    void *addresses[MOST];
    for (int i = 0; i < built.argument_count; i++) {
        size_t element = dtype_size(built.arguments[i].dtype), skipped = threads == 1 && bytes_of(i) ? 0 : element;
        assert_non_null(blocks[i] = b->allocate(skipped + bytes_of(i)));
        places[i] = blocks[i] + skipped;
        addresses[i] = places[i] + (size_t)arrays[i].origin * element;
        assert_int_equal(b->copy_in(places[i], arrays[i].contents, bytes_of(i)), TY_OK);
    }
    size_t bytes = b->workspace_bytes(p, parameters, threads);
    void *workspace = bytes ? b->allocate(bytes) : NULL;
    if (b->launch(p, &(launch){addresses, parameters, threads, workspace, false}) != TY_OK || b->synchronise() != TY_OK)
        fail_msg("%s", error_current()->message);
    if (workspace) b->free(workspace, bytes);
    for (int i = 0; i < built.argument_count; i++) {
        assert_int_equal(b->copy_out(arrays[i].result, places[i], bytes_of(i)), TY_OK);
        b->free(blocks[i], bytes_of(i));
    }
}

#define INTERPRETER SIZE_MAX

static void run(size_t machine, value_kind sizes, int threads) {
    const kernel *k = &built;
    program p;
    set_sizes(sizes);
    kernels_finish();
    const backend *b = machine != INTERPRETER                    ? kernels_compile(machine, k, &p)
                       : backend_cpu.compile(&k, 1, &p) == TY_OK ? &backend_cpu
                                                                 : NULL;
    if (!b) {
        fail_msg("%s", error_current()->message);
        return;
    }
    (b->host_memory ? launch_fenced : launch_on_device)(b, p, threads);
    b->unload(p);
}

static const void *last_store(size_t machine, int threads) {
    run(machine, VALUE_CONST, threads);
    return arrays[built.argument_count - 1].result;
}

const void *kernels_run(size_t machine) { return last_store(machine, 1); }
const void *kernels_run_unaligned(size_t machine) { return last_store(machine, 2); }

static void keep_results(char **copies) {
    for (int i = 0; i < built.argument_count; i++) copies[i] = arena_copy(&memory, arrays[i].result, bytes_of(i), 1);
}

/* The size below which errors count as absolute: 1, or the largest finite element if that is less. */
static double floor_of(const char *expected, int argument) {
    ty_dtype dtype = built.arguments[argument].dtype;
    double largest = 0;
    for (size_t at = 0; at < bytes_of(argument); at += dtype_size(dtype)) {
        double y = fabs(scalar_to_double(scalar_load(expected + at, dtype), dtype));
        if (isfinite(y) && y > largest) largest = y;
    }
    return fmin(largest, 1);
}

static void compare(char *const *expected, double tolerance, size_t machine, const char *with) {
    for (int i = 0; i < built.argument_count; i++) {
        ty_dtype dtype = built.arguments[i].dtype;
        if (memcmp(arrays[i].result, expected[i], bytes_of(i)) == 0) continue;
        double least = floor_of(expected[i], i);
        for (size_t at = 0; at < bytes_of(i); at += dtype_size(dtype)) {
            scalar got = scalar_load((char *)arrays[i].result + at, dtype),
                   wanted = scalar_load(expected[i] + at, dtype);
            double x = scalar_to_double(got, dtype), y = scalar_to_double(wanted, dtype);
            bool close = dtype_is_float(dtype) && isfinite(y) && fabs(x - y) < tolerance * (least + fabs(y));
            if (got == wanted || close || (isnan(x) && isnan(y))) continue;
            fail_msg("%s: element %zu of argument %d is %.9g, but %.9g %s", kernels_machine_name(machine),
                     at / dtype_size(dtype), i, x, y, with);
        }
    }
}

static void check(double tolerance, bool vary) {
    size_t count = kernels_machine_count();
    char *interpreted[MOST], *compiled[MOST];
    run(INTERPRETER, VALUE_CONST, 1);
    keep_results(interpreted);
    for (size_t machine = 0; machine < count; machine++) {
        run(machine, VALUE_CONST, 1);
        compare(interpreted, tolerance, machine, "in the interpreter");
        if (!vary) continue;
        keep_results(compiled);
        run(machine, VALUE_PARAMETER, 5);
        compare(compiled, 0, machine, "with constant sizes on one thread");
    }
}

void kernels_check(double tolerance) { check(tolerance, true); }
void kernels_check_once(double tolerance) { check(tolerance, false); }
