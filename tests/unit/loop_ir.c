/* The loop IR's printer, and its verifier on functions that each break one invariant. */
#include "backends/codegen/ir/host.h"
#include "backends/codegen/ir/ir_print.h"
#include "backends/codegen/ir/ir_verify.h"
#include "backends/codegen/ir/point.h"
#include "base/settings.h"
#include "runner.h"

#include <string.h>

static ir_function function, *const f = &function;
static ir_value memory, number, vector;

/* Begins a function with a pointer to f32, an i64 and a vector of four f32. */
static void start(ir_machine machine) {
    assert_true(ir_start(f, machine, "sample"));
    memory = ir_argument(f, 0, TY_F32);
    number = ir_parameter(f, 0, TY_I64);
    vector = ir_load(f, memory, 4, IR_NONE, IR_NONE);
}

static ir_instruction *edit(ir_value v) { return &f->instructions.at[v]; }

static void expect_error(bool succeeded, const char *words) {
    assert_false(succeeded);
    assert_int_equal(error_status(), TY_ERROR_INTERNAL);
    if (!strstr(error_current()->message, words)) fail_msg("\"%s\" lacks \"%s\"", error_current()->message, words);
    ir_free(f);
}

static void expect_fault(const char *words) {
    if (f->machine == IR_CPU) ir_return(f, number);
    expect_error(ir_verify(f), words);
}

/* The statements, as the body of a function for a CPU, must be refused in these words. */
#define REFUSED(words, ...)                                                                                            \
    do {                                                                                                               \
        start(IR_CPU);                                                                                                 \
        __VA_ARGS__;                                                                                                   \
        expect_fault(words);                                                                                           \
    } while (0)

UNIT_TEST(every_opcode_has_a_signature) {
    for (int opcode = IR_NOTHING + 1; opcode < IR_OPCODE_COUNT; opcode++) {
        assert_non_null(ir_opcodes[opcode].name);
        assert_in_range(strlen(ir_opcodes[opcode].operands), 0, IR_MAX_OPERANDS);
        assert_int_not_equal(ir_opcodes[opcode].machines, 0);
    }
}

UNIT_TEST(a_function_prints_with_its_notes_and_without_dead_code) {
    start(IR_CPU);
    ir_note(f, "vectors of %d", 4);
    ir_value anchor = ir_anchor(f), i = ir_loop(f, ir_int(f, 0), number, ir_int(f, 4));
    ir_note(f, "one vector");
    ir_value mask = ir_less(f, vector, ir_float_like(f, vector, 0.5));
    ir_value x = ir_load(f, ir_offset(f, memory, i), 4, mask, anchor);
    ir_unary(f, OP_SQRT, x);
    ir_if(f, ir_any(f, mask));
    ir_store_non_temporal(f, memory, x);
    ir_else(f);
    ir_prefetch(f, memory, 2);
    ir_end(f);
    ir_end(f);
    ir_return(f, ir_input(f, IR_INPUT_THREADS));
    assert_true(ir_verify(f) && ir_finish(f));
    text out = {0};
    ir_print(&out, f, 1);
    assert_string_equal(out.bytes, "sample 1\n"
                                   "  v3 = f32x4 load a0\n"
                                   "  // vectors of 4\n"
                                   "  v4 = anchor\n"
                                   "  v10 = boolx4 lt v3 0.5\n"
                                   "  v14 = bool any v10\n"
                                   "  for v7 from 0 below p0 by 4\n"
                                   "    // one vector\n"
                                   "    v11 = f32* offset a0 v7\n"
                                   "    v12 = f32x4 load v11 if v10 since v4\n"
                                   "    if v14\n"
                                   "      store a0 = v12 non-temporal\n"
                                   "    else\n"
                                   "      prefetch a0 into L2\n"
                                   "  return threads\n");
    text_free(&out);
    ir_free(f);
}

UNIT_TEST(operands_must_dominate) {
    ir_value x;
    REFUSED("does not dominate", x = ir_repeat(f, number), ir_end(f), ir_write(f, memory, x, vector));
    REFUSED("does not dominate", ir_if(f, ir_bool(f, true)), x = ir_read(f, memory, number), ir_else(f),
            ir_store(f, memory, x, IR_NONE), ir_end(f));
    REFUSED("does not dominate", ir_repeat(f, number), x = ir_anchor(f), ir_end(f), ir_load(f, memory, 1, IR_NONE, x));
    REFUSED("not below its own", x = ir_unary(f, OP_NEG, vector), edit(x)->operands[0] = 1000);
}

UNIT_TEST(operands_must_be_of_their_kind) {
    REFUSED("is missing", ir_prefetch(f, IR_NONE, 1));
    REFUSED("too many operands", edit(vector)->operands[3] = number);
    REFUSED("the wrong one of", ir_load(f, memory, 1, IR_NONE, number));
    REFUSED("the wrong one of", ir_unary(f, OP_NEG, ir_variable(f, vector)));
    REFUSED("the wrong one of", ir_get(f, vector));
    REFUSED("the wrong one of", ir_add(f, memory, memory));
}

UNIT_TEST(arithmetic_must_be_as_machines_have_it) {
    REFUSED("dtypes differ", ir_add(f, vector, number));
    REFUSED("lanes differ", ir_value x = ir_unary(f, OP_NEG, vector); edit(x)->type.lanes = 2);
    REFUSED("another arity", ir_unary(f, OP_ADD, vector));
    REFUSED("not elementwise", ir_unary(f, OP_SUM, vector));
    REFUSED("wrong dtype", ir_value x = ir_less(f, vector, vector); edit(x)->type.dtype = TY_F32);
    REFUSED("condition is not a bool", ir_select(f, vector, vector, ir_unary(f, OP_NEG, vector)));
    REFUSED("does not take", ir_binary(f, OP_XOR, vector, vector));
    REFUSED("are for integers", ir_max(f, vector, vector));
    REFUSED("are for floats", ir_unary(f, OP_ABS, number));
    REFUSED("C library on a vector", ir_unary(f, OP_EXP, vector));
    REFUSED("narrow float", ir_unary(f, OP_NEG, ir_cast(f, vector, TY_F16)));
    REFUSED("not between f16 and f32", ir_cast(f, vector, TY_BF16));
    REFUSED("converts to bool", ir_cast(f, vector, TY_BOOL));
    REFUSED("changes the size", ir_bitcast(f, vector, TY_I64));
    REFUSED("by 0", ir_with_int(f, OP_DIV, number, 0));
    REFUSED("by the width", ir_with_int(f, OP_SHL, number, 64));
}

UNIT_TEST(types_must_fit_the_opcode) {
    REFUSED("power of two", ir_splat(f, number, 3));
    REFUSED("several lanes", edit(memory)->type.lanes = 2);
    REFUSED("range is empty", edit(number)->range = (ir_range){1, 0, 0});
    REFUSED("(extract)", ir_extract(f, vector, 4));
    REFUSED("(insert)", ir_insert(f, vector, number, 0));
    REFUSED("(shuffle)", ir_shuffle(f, vector, vector, (uint8_t[]){0, 8}, 2));
    REFUSED("(offset)", ir_offset(f, memory, ir_splat(f, number, 2)));
    REFUSED("(retype)", ir_retype(f, memory, ir_vector(TY_I32, 1)));
    REFUSED("(set)", ir_set(f, ir_variable(f, vector), number));
    REFUSED("(if)", ir_if(f, number), ir_end(f));
    REFUSED("(for)", ir_loop(f, number, number, ir_cast(f, number, TY_I32)), ir_end(f));
}

UNIT_TEST(accesses_must_agree_with_their_data) {
    REFUSED("differ in dtype", edit(vector)->type.dtype = TY_I32);
    REFUSED("mask is not", ir_store(f, memory, vector, vector));
    REFUSED("mask is not", ir_load(f, memory, 2, ir_less(f, vector, vector), IR_NONE));
    REFUSED("offsets are not", ir_gather(f, memory, vector, IR_NONE, IR_NONE));
    REFUSED("non-temporal", ir_store_non_temporal(f, memory, ir_extract(f, vector, 0)));
}

UNIT_TEST(blocks_must_nest) {
    ir_value x;
    REFUSED("(for), it has not ended", ir_repeat(f, number));
    REFUSED("needed no block", ir_repeat(f, ir_int(f, 1)));
    REFUSED("more has ended", ir_end(f));
    REFUSED("do not fit its opcode", ir_repeat(f, number), ir_else(f), ir_end(f));
    REFUSED("step is not positive", ir_loop(f, ir_int(f, 0), number, ir_int(f, 0)), ir_end(f));
    REFUSED("not the function's last", ir_return(f, number));
    REFUSED("wrong depth", ir_repeat(f, number), ir_end(f), f->blocks.at[1].loop_depth = 0);
    REFUSED("belongs to another", ir_repeat(f, number), ir_end(f), f->blocks.at[1].owner = vector);
    REFUSED("another block", edit(vector)->block = 1);
    REFUSED("a declaration", ir_repeat(f, number),
            ir_ordered(f, (ir_instruction){.opcode = IR_VARIABLE, .type = ir_vector(TY_F32, 1)}), ir_end(f));
    REFUSED("listed twice", ir_anchor(f), edit(vector)->next = memory);
    REFUSED("in no block", ir_anchor(f), x = ir_anchor(f), edit(vector)->next = x);
    start(IR_CPU);
    expect_error(ir_verify(f), "does not return");
}

UNIT_TEST(each_machine_has_its_own_opcodes_and_inputs) {
    REFUSED("lacks the opcode", ir_shared(f, TY_U8, 0));
    REFUSED("lacks the input", ir_input(f, IR_INPUT_THREAD));
    start(IR_GPU);
    ir_prefetch(f, memory, 1);
    expect_fault("lacks the opcode");
    start(IR_GPU);
    ir_ordered(f, (ir_instruction){.opcode = IR_MATRIX_MULTIPLY,
                                   .type = ir_vector(TY_F32, 4),
                                   .operands = {vector, vector, vector},
                                   .number = TY_F16});
    expect_fault("(matrix_multiply)");
}

UNIT_TEST(finishing_verifies) {
    if (!settings_verify()) skip();
    start(IR_CPU);
    ir_return(f, vector);
    expect_error(ir_finish(f), "lowering left a broken sample in the loop IR: at v4 (return)");
}

UNIT_TEST(a_full_array_fails_the_function) {
    start(IR_CPU);
    point p = {.f = f};
    for (value_id id = 0; id <= POINT_MAX_SUBSTITUTES; id++) point_substitute(&p, id, number, NULL);
    assert_int_equal(p.substitute_count, POINT_MAX_SUBSTITUTES);
    ir_return(f, number);
    expect_error(ir_finish(f), "needs 17 substituted values, but has room for 16");
}

static void start_c_function(void) {
    assert_true(ir_start(f, IR_HOST, "sample"));
    memory = ir_formal(f, ir_pointer(TY_I64));
    number = ir_fetch_add(f, memory, ir_int(f, 2));
}

UNIT_TEST(a_c_function_calls_others_and_may_return_early) {
    start_c_function();
    ir_return_if(f, ir_with_int(f, OP_LT, number, 0), IR_NONE);
    IR_CALL_WITH(f, IR_VOID, ir_symbol(f, "step.%d", 7), memory, number);
    ir_return(f, IR_NONE);
    assert_true(ir_verify(f) && ir_finish(f));
    text out = {0};
    ir_print(&out, f, 0);
    assert_string_equal(out.bytes, "sample 0\n"
                                   "  v1 = i64* formal\n"
                                   "  v3 = i64 fetch_add v1 2\n"
                                   "  v5 = bool lt v3 0\n"
                                   "  if v5\n"
                                   "    return\n"
                                   "  call @step.7 v1 v3\n"
                                   "  return\n");
    text_free(&out);
    ir_free(f);
}

UNIT_TEST(broken_c_functions_are_refused) {
    REFUSED("this machine lacks the opcode", ir_symbol(f, "memcpy"));
    start_c_function();
    ir_return_if(f, ir_with_int(f, OP_LT, number, 0), number);
    ir_return(f, IR_NONE);
    expect_fault("(return), its types");
    start_c_function();
    ir_return(f, IR_CALL_WITH(f, IR_VOID, memory, number));
    expect_fault("an operand is the wrong one");
    start_c_function();
    ir_if(f, ir_with_int(f, OP_LT, number, 0));
    ir_formal(f, ir_vector(TY_I32, 1));
    ir_end(f);
    expect_fault("a declaration is outside");
}
