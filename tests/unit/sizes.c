/* Symbolic sizes in an export: as loop IR, against sym_evaluate; and in the bins of its workspace. */
#include "backends/codegen/ir/sizes.h"
#include "backends/llvm/llvm.h"
#include "runner.h"
#include "schedule/bins.h"

enum { SLOTS = 3, MAX_AXIS = 100, SIZES = 200 };

static uint64_t random_state = 1;

static int64_t below(int64_t limit) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(random_state >> 33) % limit;
}

/* Slot 0 is a bounded axis, and the others are late sizes. */
static sym symbol(int slot) {
    return slot ? sym_symbol(slot, -(INT64_C(1) << 40), INT64_C(1) << 40) : sym_symbol(0, 0, MAX_AXIS);
}

static sym random_size(int depth) {
    static sym (*const operations[])(sym, sym) = {sym_add, sym_sub, sym_mul, sym_min, sym_max, sym_floor_div};
    if (depth == 0) return below(3) ? symbol((int)below(SLOTS)) : below(9) - 3;
    sym a = random_size(depth - 1), b = random_size((int)below(depth));
    sym (*operation)(sym, sym) = operations[below(LENGTH_OF(operations))];
    sym size = operation(a, operation == sym_floor_div ? sym_max(b, 0) : b);
    return size == SYM_INVALID ? a : size;
}

/* Compiles a phase that writes the sizes to its argument 1, given the slots in argument 0. */
static jit_code compile(const sym *sizes, int count) {
    assert_int_equal(backend_llvm.open(), TY_OK);
    lowered code = {.phase_count = 1};
    ir_function *f = code.phases;
    assert_true(ir_start(f, IR_CPU, "phase"));
    ir_sizes slots = {f, ir_argument(f, 0, TY_I64), ir_anchor(f), (const int64_t[]){MAX_AXIS}, 1, {0}};
    for (int i = 0; i < count; i++) ir_write(f, ir_argument(f, 1, TY_I64), ir_int(f, i), ir_size(&slots, sizes[i]));
    ir_return(f, ir_int(f, 0));
    assert_true(ir_finish(f));

    text source = {0};
    llvm_object object = {.phase_count = 1};
    jit_code loaded = {0};
    llvm_print(&source, &code, &llvm_default_cpu()->target, JIT_OBJECT_NAME);
    assert_int_equal(llvm_compile_source(llvm_default_cpu(), &source, &object.bytes), TY_OK);
    assert_int_equal(jit_load(&object, &loaded), TY_OK);
    llvm_object_free(&object);
    text_free(&source);
    table_free(&slots.known);
    ir_free(f);
    return loaded;
}

static void expect_as_evaluated(const jit_code *code, const sym *sizes, int count, int64_t *slots) {
    int64_t found[SIZES];
    code->phases[0]((void *[]){slots, found}, NULL, NULL, NULL, 1, 0, 0);
    for (int i = 0; i < count; i++) assert_int_equal(found[i], sym_evaluate(sizes[i], slots));
}

UNIT_TEST(compiled_sizes_equal_evaluated_ones) {
    sym sizes[SIZES];
    for (int i = 0; i < SIZES; i++) sizes[i] = random_size(3);
    jit_code code = compile(sizes, SIZES);
    for (int i = 0; i < 100; i++)
        expect_as_evaluated(&code, sizes, SIZES, (int64_t[]){below(MAX_AXIS + 1), below(41) - 20, below(7) - 3});
    jit_unload(&code);
}

/* A number that the caller passes reaches its slot unchecked, so the guards on it must not wrap around. */
UNIT_TEST(compiled_sizes_saturate) {
    const sym x = symbol(1), y = symbol(2);
    const sym sizes[] = {sym_mul(x, y), sym_mul(x, 1000), sym_mul(x, -7), sym_add(x, y), sym_sub(x, y)};
    const int64_t extremes[] = {INT64_MIN,        -(INT64_C(1) << 40), -1,       0, 1,
                                INT64_C(1) << 21, INT64_C(1) << 40,    INT64_MAX};
    jit_code code = compile(sizes, LENGTH_OF(sizes));
    for (size_t i = 0; i < LENGTH_OF(extremes); i++)
        for (size_t j = 0; j < LENGTH_OF(extremes); j++)
            expect_as_evaluated(&code, sizes, LENGTH_OF(sizes), (int64_t[]){0, extremes[i], extremes[j]});
    jit_unload(&code);
}

UNIT_TEST(storages_share_a_bin_only_when_dead_and_comparable) {
    const sym n = sym_symbol(0, 0, 64), m = sym_symbol(1, 0, 64);
    arena a = {0};
    bin_list bins = {0};
    assert_int_equal(bins_take(&a, &bins, sym_mul(n, 4), 0, 1), 0);
    assert_int_equal(bins_take(&a, &bins, sym_mul(n, 16), 1, 2), 1); /* bin 0 is still live at step 1 */
    assert_int_equal(bins_take(&a, &bins, sym_mul(m, 4), 3, 9), 2);  /* neither 4n nor 16n compares with 4m */
    assert_int_equal(bins_take(&a, &bins, sym_mul(n, 2), 3, 3), 0);  /* the tighter fit */
    assert_int_equal(bins_take(&a, &bins, sym_mul(n, 32), 4, 4), 1); /* the larger one grows */
    assert_int_equal(bins.at[0].bytes, sym_mul(n, 4));
    assert_int_equal(bins.at[1].bytes, sym_mul(n, 32));
    arena_free(&a);
}
