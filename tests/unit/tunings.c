/* Other values of speed_tuning give the same bits. This file is linked with the kernels of lowering.c, and is their
 * list of machines. kernels_check compiles each kernel twice for a machine, with constant and with variable sizes, and
 * demands equal bits: here one of the two has the core's own tuning, and the other a changed one. */
#include "backends/codegen/cpu/lower.h"
#include "backends/codegen/ir/ir_print.h"
#include "backends/llvm/llvm.h"
#include "kernels.h"
#include "vectors.h"

#include <math.h>
#include <string.h>

/* Each number is multiplied by 2^x, for a random x in low..high, and stays positive. */
typedef struct variant {
    const char *name, *cpu;
    double low, high;
    value_kind sizes; /* of the compilation that is changed */
} variant;

static const variant variants[] = {
    {"every number 1", "x86-64-v3", -40, -40, VALUE_CONST},
    {"smaller numbers", "x86-64-v4", -7, 0, VALUE_PARAMETER},
    {"larger numbers", "x86-64", 0, 2, VALUE_PARAMETER},
    {"scattered numbers", "aarch64", -5, 1.5, VALUE_CONST},
};

static const kernel *last_kernel;

static double factor(const variant *v, uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + 1442695040888963407;
    return exp2(v->low + (v->high - v->low) * (double)(*state >> 11) * 0x1p-53);
}

static void vary(speed_tuning *speed, const variant *v) {
    int64_t counts[offsetof(speed_tuning, cycles) / sizeof(int64_t)];
    double cycles[sizeof speed->cycles / sizeof(double)];
    uint64_t state = (uint64_t)(v - variants);
    memcpy(counts, speed, sizeof counts);
    memcpy(cycles, &speed->cycles, sizeof cycles);
    for (size_t i = 0; i < LENGTH_OF(counts); i++) counts[i] = (int64_t)ceil((double)counts[i] * factor(v, &state));
    for (size_t i = 0; i < LENGTH_OF(cycles); i++) cycles[i] *= factor(v, &state);
    memcpy(speed, counts, sizeof counts);
    memcpy(&speed->cycles, cycles, sizeof cycles);
}

size_t kernels_machine_count(void) {
    if (backend_llvm.open() != TY_OK) skip();
    return LENGTH_OF(variants);
}

const char *kernels_machine_name(size_t machine) { return variants[machine].name; }

const backend *kernels_compile(size_t machine, const kernel *k, program *p) {
    const variant *v = &variants[machine];
    llvm_cpu cpu = *llvm_default_cpu();
    assert_int_equal(vectors_borrow(&cpu, v->cpu), TY_OK);
    speed_tuning speed = *cpu.tuning.speed;
    if (k->stages->values[k->stages->axes[0].extent].kind == v->sizes) {
        vary(&speed, v);
        /* The caches are measured, so they must not decide the bits either. Small ones make every array large. */
        if (v->high <= 0) cpu.target.l1_bytes = cpu.target.l2_bytes = 4096;
    }
    cpu.tuning.speed = &speed;
    last_kernel = k;
    return llvm_compile_for(&cpu, &k, 1, p) == TY_OK ? &backend_llvm : NULL;
}

static void expect_note(const speed_tuning *speed, const char *note) {
    llvm_cpu cpu;
    lowered code;
    text out = {0};
    assert_int_equal(llvm_cpu_named("x86-64-v3", &cpu), TY_OK);
    if (speed) cpu.tuning.speed = speed;
    assert_true(lower_kernel(last_kernel, &cpu.target, cpu.tuning, &code));
    for (int i = 0; i < code.phase_count; i++) ir_print(&out, &code.phases[i], i);
    if (!strstr(out.bytes, note)) fail_msg("the loops lack \"%s\":\n%.600s", note, out.bytes);
    text_free(&out);
    lowered_free(&code);
}

/* Leaves the kernel in last_kernel. */
static void build_product(const char *sizes, const char *outer, const char *left, const char *right) {
    kernels_machine_count();
    kernels_start(sizes);
    kernels_stage(STAGE_REDUCE, outer, "k");
    value_id a = kernels_load(TY_F32, left, NO_VALUE), b = kernels_load(TY_F32, right, NO_VALUE);
    kernels_store(outer, kernels_op(OP_SUM, kernels_op(OP_MUL, a, b, NO_VALUE), NO_VALUE, NO_VALUE));
    kernels_run(1);
}

UNIT_TEST(the_notes_show_what_a_tuning_chose) {
    build_product("m96 n96 k20000", "mn", "mk", "kn");
    expect_note(NULL, "// GEMM with batch [], M [i0], N [i1], K [i2]");
    expect_note(NULL, "read in place; B is");
    expect_note(NULL, "// split-K: up to 64 splits");
    speed_tuning speed = *cpu_cores[CORE_AVX2].tuning.speed;
    speed.gemm.min_mr = speed.gemm.max_mr = 5;
    speed.gemm.max_vectors = 1;
    speed.gemm.mc = 18;
    speed.gemm.nc = 30;
    expect_note(&speed, "// tile 5 x 8; mc 20, nc 32, kc 256");
}

UNIT_TEST(the_notes_show_a_reductions_accumulators) {
    build_product("n301 k3330", "n", "k", "nk");
    expect_note(NULL, "// sum over [i1] with 8 lanes along [i1]");
    expect_note(NULL, "// 4 accumulators along i0\n");
    speed_tuning speed = *cpu_cores[CORE_AVX2].tuning.speed;
    speed.reduction.max_jam = 3;
    expect_note(&speed, "// 3 accumulators along i0\n");
    build_product("n301 k3330", "n", "nk", "nk");
    expect_note(NULL, "// 4 accumulators along i1, combined\n");
}
