/* Each check relies on those before it: an id is known to be in range before its value is read. What cannot be checked
 * is whatever depends on the launch: bounds of addresses, and the aliasing of arguments. */
#include "schedule/kernel/verify.h"

#include "base/error.h"
#include "schedule/kernel/analysis.h"
#include "schedule/kernel/describe.h"
#include "schedule/kernel/rows.h"

#include <stdio.h>
#include <string.h>

typedef struct verifier {
    const kernel *kernel;
    const char *pass;
    arena memory;
    /* The place in hand. */
    int number; /* or NO_STAGE */
    const kernel_stage *stage;
    value_id id; /* or NO_VALUE */
} verifier;

static bool broken(const verifier *v, const char *invariant) {
    char place[48] = "";
    if (v->number != NO_STAGE) snprintf(place, sizeof place, "in stage %d, ", v->number);
    if (v->id != NO_VALUE) snprintf(place, sizeof place, "at t%d of stage %d, ", v->id, v->number);
    error_set(TY_ERROR_INTERNAL, "%s made a broken kernel: %s%s", v->pass, place, invariant);
    return false;
}

/* Returns false from a function that has a verifier `v`, unless the condition holds. */
#define REQUIRE(condition, invariant)                                                                                  \
    do {                                                                                                               \
        if (!(condition)) return broken(v, invariant);                                                                 \
    } while (0)

static bool below(int32_t x, int32_t end) { return x >= 0 && x < end; }

/* Whether the id names a value that may be used at the place in hand. */
static bool is_defined(const verifier *v, value_id id) {
    return below(id, v->id == NO_VALUE ? v->stage->value_count : v->id);
}

static bool is_size(const verifier *v, value_id id) {
    if (!is_defined(v, id)) return false;
    const kernel_value *size = &v->stage->values[id];
    return size->dtype == TY_I64 && (size->kind == VALUE_CONST || size->kind == VALUE_PARAMETER);
}

static axis_set axes_of_address(const kernel_stage *stage, const kernel_access *access, int row_axes) {
    axis_set axes = access->scratch ? axes_below(row_axes) : 0;
    for (int i = 0; i < access->term_count; i++) axes |= stage->values[access->terms[i].index].axes;
    return axes;
}

static bool verify_access(const verifier *v, const kernel_access *access, ty_dtype dtype) {
    const kernel *k = v->kernel;
    REQUIRE(below(access->number, access->scratch ? k->scratch_count : k->argument_count),
            "an access must name an argument or a scratch");
    REQUIRE(dtype == (access->scratch ? k->scratches[access->number].dtype : k->arguments[access->number].dtype),
            "an access must have the dtype of its memory");
    for (const kernel_term *term = access->terms; term < access->terms + access->term_count; term++) {
        REQUIRE(is_defined(v, term->index) && v->stage->values[term->index].dtype == TY_I64,
                "an index must be an earlier i64");
        REQUIRE(is_size(v, term->stride), "a stride must be an earlier i64 constant or parameter");
    }
    return true;
}

static bool verify_load(const verifier *v, const kernel_value *load) {
    if (!verify_access(v, &load->access, load->dtype)) return false;
    REQUIRE(load->operands[0] == NO_VALUE || v->stage->values[load->operands[0]].dtype == TY_BOOL,
            "the condition of a load must be a bool");
    int writer = kernel_writer(v->kernel, v->number, &load->access, NULL);
    REQUIRE(!load->access.scratch || writer != NO_STAGE, "a scratch must be stored by an earlier stage than loads it");
    REQUIRE(writer == NO_STAGE || !v->kernel->stages[writer].sums_rows, "no stage may read a sum over the rows");
    return true;
}

static bool verify_op(const verifier *v, const kernel_value *value) {
    const kernel_value *values = v->stage->values;
    op o = value->op;
    int arity = op_table[o].arity;
    ty_dtype taken = values[value->operands[arity - 1]].dtype;
    for (int i = 0; i < arity; i++)
        REQUIRE(values[value->operands[i]].dtype == (o == OP_WHERE && i == 0 ? TY_BOOL : taken),
                "the operands must have one dtype, but for a select's bool");
    REQUIRE(op_takes(o, taken), "an op must take its operands' dtype");
    bool converts = o == OP_CAST || o == OP_BITCAST;
    REQUIRE(converts || value->dtype == (op_is_comparison(o)     ? TY_BOOL
                                         : op_gives_positions(o) ? TY_I64
                                                                 : taken),
            "the result must have the dtype that the op gives");
    REQUIRE(o != OP_BITCAST || dtype_size(value->dtype) == dtype_size(taken), "a bitcast must keep the size");
    REQUIRE(converts || o == OP_WHERE || o == OP_ARGSORT || !dtype_is_narrow_float(taken),
            "narrow floats must not reach arithmetic");
    return true;
}

static bool verify_operands(const verifier *v, const kernel_value *value) {
    int count = value->kind == VALUE_LOAD && value->operands[0] != NO_VALUE;
    if (value->kind == VALUE_OP) {
        REQUIRE(below((int32_t)value->op, OP_COUNT) &&
                    (op_is(value->op, OP_CLASS_ELEMENTWISE) || op_is(value->op, OP_CLASS_REDUCE) ||
                     op_is(value->op, OP_CLASS_SCAN)),
                "an op must be elementwise, a reduction or a scan");
        count = op_table[value->op].arity;
    }
    for (int i = 0; i < 3; i++) {
        REQUIRE(i >= count || is_defined(v, value->operands[i]), "operands must come before their users");
        REQUIRE(i < count || value->operands[i] == NO_VALUE, "a value must have no operands beyond its own");
    }
    return true;
}

static axis_set axes_of(const verifier *v, const kernel_value *value) {
    const kernel_stage *stage = v->stage;
    axis_set axes = value->kind == VALUE_AXIS ? axis_bit(value->number) : 0;
    for (int i = 0; i < 3 && value->operands[i] != NO_VALUE; i++) axes |= stage->values[value->operands[i]].axes;
    if (value->kind == VALUE_LOAD) return axes | axes_of_address(stage, &value->access, v->kernel->row_axes);
    if (value->kind != VALUE_OP || op_is(value->op, OP_CLASS_ELEMENTWISE)) return axes;
    return op_is(value->op, OP_CLASS_SCAN) ? axes | inner_axes(stage)
                                           : axes & stage_kept_axes(stage, v->kernel->row_axes);
}

static bool verify_value(const verifier *v, const kernel_value *value) {
    REQUIRE(dtype_valid(value->dtype), "a value must have a dtype");
    if (!verify_operands(v, value)) return false;
    REQUIRE(value->kind != VALUE_PARAMETER || below(value->number, v->kernel->parameter_count),
            "a parameter must be one of the kernel's");
    REQUIRE(value->kind != VALUE_AXIS || (below(value->number, v->stage->axis_count) && value->dtype == TY_I64),
            "a position must be an i64 on one of the stage's axes");
    if (value->kind == VALUE_LOAD && !verify_load(v, value)) return false;
    if (value->kind == VALUE_OP && !verify_op(v, value)) return false;
    REQUIRE(value->axes == axes_of(v, value), "a value's axes must follow from its operands'");
    return true;
}

static bool verify_axis(const verifier *v, int number) {
    const kernel_stage *first = v->kernel->stages;
    const kernel_axis *axis = &v->stage->axes[number];
    REQUIRE(is_size(v, axis->extent), "an extent must be an i64 constant or parameter");
    const kernel_value *extent = &v->stage->values[axis->extent];
    uint64_t magnitude = (uint64_t)axis->magnitude;
    REQUIRE(__builtin_popcountll(magnitude) == 1 && __builtin_ctzll(magnitude) % 2 == 0 &&
                (extent->kind != VALUE_CONST || extent->bits <= magnitude),
            "a magnitude must be a power of four, and no less than its extent");
    if (number >= v->kernel->row_axes) return true;
    const kernel_value *rows = &first->values[first->axes[number].extent];
    REQUIRE(axis->magnitude == first->axes[number].magnitude && extent->kind == rows->kind &&
                (extent->kind != VALUE_CONST || extent->bits == rows->bits),
            "all stages must have the same row axes");
    return true;
}

static bool verify_store(const verifier *v, const kernel_store *store) {
    const kernel *k = v->kernel;
    const kernel_stage *stage = v->stage;
    const kernel_access *access = &store->access;
    REQUIRE(is_defined(v, store->value), "a store must have a value");
    if (!verify_access(v, access, stage->values[store->value].dtype)) return false;
    REQUIRE(access->scratch || k->arguments[access->number].written, "a store's argument must be marked as written");
    REQUIRE(!access->scratch || kernel_writer(k, v->number, access, NULL) == NO_STAGE,
            "a scratch must be stored by one stage");
    REQUIRE(!access->scratch || !stage->sums_rows, "a sum over the rows must store no scratch");
    REQUIRE(!store->add || stage->kind == STAGE_SCATTER, "only a scatter's store may add");
    axis_set axes = axes_of_address(stage, access, k->row_axes) | stage->values[store->value].axes;
    REQUIRE(stage->kind != STAGE_REDUCE || !(axes & stage_reduced_axes(stage, k->row_axes)),
            "a reduction's stores must not vary along the axes that it reduces");
    return true;
}

static bool verify_kind(const verifier *v) {
    const kernel_stage *stage = v->stage;
    int reductions = 0, scans = 0, sums = 0, inner = stage->axis_count - stage->outer_count;
    for (const kernel_value *value = stage->values; value < stage->values + stage->value_count; value++) {
        reductions += value->kind == VALUE_OP && op_is(value->op, OP_CLASS_REDUCE);
        scans += value->kind == VALUE_OP && op_is(value->op, OP_CLASS_SCAN);
        sums += value_is_op(value, OP_SUM);
    }
    REQUIRE(reductions == (stage->kind == STAGE_REDUCE),
            "a reduce stage must have one reduction, and no other stage any");
    REQUIRE(scans == (stage->kind == STAGE_SCAN), "a scan stage must have one scan, and no other stage any");
    REQUIRE(stage->kind != STAGE_MAP || inner == 0, "a map must have no inner axes");
    REQUIRE(stage->kind != STAGE_SCAN || inner == 1, "a scan must have one inner axis");
    REQUIRE(stage->kind == STAGE_MAP || stage->kind == STAGE_REDUCE || stage->store_count == 1,
            "a scan or a scatter must have one store");
    REQUIRE(!stage->sums_rows || (sums == 1 && v->kernel->row_axes > 0), "only a sum may run over a row axis");
    return true;
}

static bool verify_stage(verifier *v) {
    const kernel_stage *stage = v->stage;
    REQUIRE(v->kernel->row_axes <= stage->outer_count && stage->outer_count <= stage->axis_count &&
                stage->axis_count <= KERNEL_MAX_AXES,
            "the row axes must be outer axes, and the outer axes among the stage's");
    for (v->id = 0; v->id < stage->value_count; v->id++)
        if (!verify_value(v, &stage->values[v->id])) return false;
    v->id = NO_VALUE;
    for (int i = 0; i < stage->axis_count; i++)
        if (!verify_axis(v, i)) return false;
    for (int i = 0; i < stage->store_count; i++)
        if (!verify_store(v, &stage->stores[i])) return false;
    return verify_kind(v);
}

/* The descriptors are made of 32-bit fields alone, so they have no padding. */
#define SAME(a, b) (memcmp(&(a), &(b), sizeof(a)) == 0)

static bool verify_descriptors(verifier *v) {
    const kernel *k = v->kernel;
    kernel fresh = *k;
    fresh.stages = arena_copy(&v->memory, k->stages, (size_t)k->stage_count, sizeof *k->stages);
    if (!fresh.stages || !kernel_describe(&fresh, &v->memory)) return false;
    for (v->number = 0; v->number < k->stage_count; v->number++) {
        const kernel_stage *said = &k->stages[v->number], *derived = &fresh.stages[v->number];
        REQUIRE(said->strides &&
                    memcmp(said->strides, derived->strides, (size_t)said->value_count * sizeof(stride_sets)) == 0,
                "the strides must agree with the values");
        REQUIRE(said->reduction == derived->reduction, "the reduction must agree with the values");
        REQUIRE(said->contracts == derived->contracts && SAME(said->contraction, derived->contraction),
                "the contraction must agree with the values");
        REQUIRE(SAME(said->mask, derived->mask), "the mask must agree with the values");
    }
    v->number = NO_STAGE;
    REQUIRE(k->relaxed == fresh.relaxed, "a kernel must be relaxed if and only if it has a transient scratch");
    REQUIRE(SAME(k->softmax, fresh.softmax), "the online softmax must agree with the values");
    return true;
}

static bool verify_kernel(verifier *v) {
    const kernel *k = v->kernel;
    REQUIRE(k->stage_count >= 1 && k->stage_count <= KERNEL_MAX_STAGES && k->row_axes >= 0,
            "the numbers of stages and of row axes must be in range");
    for (v->number = 0; v->number < k->stage_count; v->number++) {
        v->stage = &k->stages[v->number];
        if (!verify_stage(v)) return false;
    }
    return verify_descriptors(v);
}

bool kernel_verify(const kernel *k, const char *pass) {
    verifier v = {.kernel = k, .pass = pass, .number = NO_STAGE, .id = NO_VALUE};
    bool ok = verify_kernel(&v);
    arena_free(&v.memory);
    return ok;
}
