/* The printer, the verifier and the rewrite of the lazy graph. */
#include "frontend/tensor/call.h"
#include "lazy/print.h"
#include "lazy/rewrite.h"
#include "lazy/transforms/gradient.h"
#include "lazy/verify.h"
#include "runtime/evaluate.h"
#include "support.h"

#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void verify_even_outside_the_suite(void) { setenv("TARRY_VERIFY", "1", 1); }

#define OF(...) (node *[]){__VA_ARGS__}, LENGTH_OF(((node *[]){__VA_ARGS__}))
#define WITH(...) (&(attributes){__VA_ARGS__})

static node *input(ty_dtype dtype, ty_dims shape) { return node_input(0, &shape, dtype, TY_BACKEND_CPU); }

static void expect_text(node *root, const char *expected) {
    text printed = {0};
    node_print_graph(&printed, &root, 1);
    assert_string_equal(printed.bytes, expected);
    text_free(&printed);
}

TEST(the_printer_names_composites_and_attributes) {
    expect_ok(ty_set_backend(TY_BACKEND_CPU));
    ty_tensor *y = ty_sum(ty_relu(ty_parameter(noise(TY_DIMS(20, 3), TY_F32, 1))), TY_DIMS(1), true);
    call c = call_begin("print");
    expect_text(call_input(&c, y), "nodes\n"
                                   "  %0 = f32 (20, 3) const 0\n"
                                   "  %1 = f32 (20, 3) value on cpu, requires grad\n"
                                   "  %2 = f32 (20, 3) maximum %0 %1, requires grad\n"
                                   "  %3 = f32 (20, 3) relu %1 = %2, requires grad\n"
                                   "  %4 = f32 (20, 1) sum %3 axes [1], requires grad\n"
                                   "  root %4\n");
    sym rows = sym_symbol(0, 1, 8);
    node *index = node_check(input(TY_I64, TY_DIMS(rows, 4)), -1, rows, "take");
    expect_text(node_slice(index, 1, 3, 2, -2), "nodes\n"
                                                "  %0 = i64 (n0, 4) input on cpu number 0\n"
                                                "  %1 = i64 (n0, 4) check %0 low -1 extent n0 origin \"take\"\n"
                                                "  %2 = i64 (n0, 2) view %1 strides [4, -2] offset 3\n"
                                                "  root %2\n");
    call_end(&c, TY_OK);
}

/* The broken node is not the root, so that the walk has to find it. */
static void expect_fault(node *broken, const char *invariant) {
    node *root = node_marker(OP_ALIAS, broken);
    assert_non_null(root);
    if (node_verify_graph(&root, 1, "a test")) fail_msg("no fault was found: %s", invariant);
    assert_int_equal(error_status(), TY_ERROR_INTERNAL);
    const char *message = error_current()->message;
    if (!strstr(message, "in a test") || !strstr(message, invariant)) fail_msg("%s, not: %s", message, invariant);
}

TEST(the_verifier_finds_broken_arithmetic) {
    call c = call_begin("verify");
    const ty_dims *shape = &TY_DIMS(2, 3), *column = &TY_DIMS(2, 1);
    node *x = input(TY_F32, *shape), *half = input(TY_BF16, *shape), *flags = input(TY_BOOL, *shape);
    expect_fault(node_new(OP_ADD, TY_F32, shape, OF(x), NULL), "its number of sources");
    expect_fault(node_new(OP_ADD, TY_F32, shape, OF(x, input(TY_F32, *column)), NULL), "the node's shape");
    expect_fault(node_new(OP_ADD, TY_F32, shape, OF(half, x), NULL), "one dtype");
    expect_fault(node_new(OP_WHERE, TY_F32, shape, OF(x, x, x), NULL), "a condition is bool");
    expect_fault(node_new(OP_XOR, TY_F32, shape, OF(x, x), NULL), "takes its operands' dtype");
    expect_fault(node_new(OP_EXP, TY_BF16, shape, OF(half), NULL), "narrow floats and bools");
    expect_fault(node_new(OP_LT, TY_BOOL, shape, OF(flags, flags), NULL), "narrow floats and bools");
    expect_fault(node_new(OP_LT, TY_F32, shape, OF(x, x), NULL), "the dtype follows");
    expect_fault(node_new(OP_BITCAST, TY_I64, shape, OF(x), NULL), "keeps the size");
    expect_fault(node_new(OP_SUM, TY_F32, column, OF(x), WITH(.axes = 4)), "the axes exist");
    expect_fault(node_new(OP_SUM, TY_F32, column, OF(x), WITH(.axes = 1)), "keep their extents");
    expect_fault(node_new(OP_SUM, TY_F32, shape, OF(x), WITH(.axes = 2)), "has extent 1");
    expect_fault(node_new(OP_ARGSORT, TY_F32, shape, OF(x), WITH(.axis = 1)), "the dtype follows");
    expect_fault(node_new(OP_CUMSUM, TY_F32, shape, OF(x), WITH(.axis = 2)), "the axis exists");
    call_end(&c, TY_OK);
}

TEST(the_verifier_finds_broken_movement) {
    call c = call_begin("verify");
    const ty_dims *shape = &TY_DIMS(2, 3), *wide = &TY_DIMS(2, 5);
    node *x = input(TY_F32, *shape), *index = input(TY_I64, *shape), *fill = input(TY_F32, TY_SCALAR);
    const size_list strides = {(sym[]){3, 1}, 2}, none = {(sym[]){0, 0}, 2}, negative = {(sym[]){0, -1}, 2};
    expect_fault(node_new(OP_VIEW, TY_I32, shape, OF(x), WITH(.view = {strides, 0})), "keeps the dtype");
    expect_fault(node_new(OP_VIEW, TY_F32, shape, OF(x), WITH(.view = {strides, 1})), "within its base");
    expect_fault(node_new(OP_VIEW, TY_F32, &TY_DIMS(2), OF(x), WITH(.view = {strides, 0})), "a stride for each axis");
    expect_fault(node_new(OP_UPDATE, TY_F32, shape, OF(x, index), WITH(.view = {strides, 0})), "its values' dtype");
    expect_fault(node_new(OP_PAD, TY_F32, shape, OF(x, x), WITH(.pad = {none, none})), "the fill has rank 0");
    expect_fault(node_new(OP_PAD, TY_F32, shape, OF(x, fill), WITH(.pad = {none, negative})), "is negative");
    expect_fault(node_new(OP_PAD, TY_F32, wide, OF(x, fill), WITH(.pad = {none, none})), "and the padding");
    expect_fault(node_new(OP_CONCAT, TY_F32, wide, OF(x, x), WITH(.axis = 1)), "add up");
    expect_fault(node_new(OP_CONCAT, TY_F32, wide, OF(x, x), WITH(.axis = 0)), "one shape off the axis");
    expect_fault(node_new(OP_GATHER, TY_F32, shape, OF(x, x), WITH(.axis = 1)), "an index is i64");
    expect_fault(node_new(OP_GATHER, TY_F32, wide, OF(x, index), WITH(.axis = 1)), "its index's shape");
    expect_fault(node_new(OP_SCATTER, TY_F32, shape, OF(x, index, fill), WITH(.axis = 1)), "the values have");
    call_end(&c, TY_OK);
}

TEST(the_verifier_finds_broken_leaves_markers_and_flags) {
    expect_ok(ty_set_backend(TY_BACKEND_CPU));
    call c = call_begin("verify");
    const ty_dims *shape = &TY_DIMS(2, 3);
    node *x = input(TY_F32, *shape), *n;
    expect_fault(node_new(OP_BUFFER, TY_F32, shape, NULL, 0, NULL), "has a value");
    expect_fault(node_buffer(node_value(call_input(&c, F32(1))), &TY_DIMS(1 << 20), TY_F32), "holds all");
    expect_fault(node_const(256, shape, TY_U8), "one element of the dtype");
    expect_fault(node_new(OP_CONTIGUOUS, TY_F64, shape, OF(x), NULL), "its source's dtype and shape");
    expect_fault(node_new(OP_COMPOSITE, TY_F32, shape, OF(x, x), NULL), "has a gradient rule");
    expect_fault(node_check(input(TY_I64, *shape), 0, 1, NULL), "strings are set");
    n = node_unary(OP_NEG, x);
    n->count = 7;
    expect_fault(n, "the product of the extents");
    n = node_unary(OP_NEG, x);
    n->backend = TY_BACKEND_LLVM;
    expect_fault(n, "only a copy crosses");
    n = node_unary(OP_NEG, x);
    n->traced = false;
    expect_fault(n, "is traced");
    n = node_unary(OP_NEG, x);
    n->requires_grad = true;
    expect_fault(n, "reaches a leaf");
    n = node_unary(OP_NEG, x);
    n->sources[0] = n;
    expect_fault(n, "cycle");
    n->sources[0] = x;
    call_end(&c, TY_OK);
}

static bool wrong_rule(node *self, node *gradient, const bool *wanted, node **gradients) {
    (void)wanted;
    bool reshapes = *(const bool *)node_parameters(self);
    gradients[0] = reshapes ? node_reshape(gradient, &TY_DIMS(1, 20))
                            : node_new_like(OP_ADD, TY_F32, gradient, OF(gradient), NULL);
    return true;
}

TEST(autograd_and_evaluation_run_the_verifier) {
    static const composite kind = {"wrong", wrong_rule, READS_INPUTS};
    call c = call_begin("verify");
    node *x = call_input(&c, ty_parameter(noise(TY_DIMS(20), TY_F32, 1))), *gradient;
    for (int reshapes = 0; reshapes < 2; reshapes++) {
        node *y = node_composite(&kind, node_unary(OP_NEG, x), &x, 1, &(bool){reshapes}, sizeof(bool), NULL);
        assert_false(gradient_build(y, node_marker(OP_DETACH, x), &x, 1, &gradient));
        assert_non_null(strstr(error_current()->message, "in autograd"));
        assert_non_null(strstr(error_current()->message, reshapes ? "its dtype and shape" : "number of sources"));
    }
    node *broken = node_unary(OP_EXP, node_new_like(OP_XOR, TY_F32, x, OF(x, x), NULL));
    assert_int_equal(evaluate_nodes(&broken, 1), TY_ERROR_INTERNAL);
    assert_non_null(strstr(error_current()->message, "in the snapshot, a node of op xor"));
    call_end(&c, TY_OK);
}

typedef struct substitution {
    node *from, *to, *boundary;
    size_t calls;
} substitution;

static node *substitute(node *n, node *const *sources, size_t count, void *context) {
    substitution *s = context;
    s->calls++;
    return n == s->from ? s->to : rewrite_default(n, sources, count);
}

static bool is_boundary(const node *n, void *context) { return n == ((const substitution *)context)->boundary; }

static node *rewritten(substitution *s, node *root) {
    node *result;
    return rewrite_graph(&(rewrite){substitute, s->boundary ? is_boundary : NULL, s}, &root, 1, &result) ? result
                                                                                                         : NULL;
}

TEST(a_rewrite_shares_what_it_leaves_and_keeps_gradient_rules) {
    ty_tensor *a = ty_parameter(noise(TY_DIMS(4, 9), TY_F32, 1)), *b = ty_parameter(noise(TY_DIMS(4, 9), TY_F32, 2));
    ty_tensor *fixed = ty_exp(noise(TY_DIMS(4, 9), TY_F32, 3)), *y = ty_mul(ty_softmax(a, 1), fixed);
    ty_tensor *expected = ty_mul(ty_softmax(b, 1), fixed), *got_gradient, *expected_gradient;
    call c = call_begin("rewrite");
    substitution s = {.from = call_input(&c, a), .to = call_input(&c, b)};
    node *old = call_input(&c, y), *made = rewritten(&s, old);
    assert_ptr_equal(made->sources[1], old->sources[1]);
    assert_ptr_equal(rewritten(&(substitution){0}, old), old);
    s.boundary = old->sources[0];
    assert_ptr_equal(rewritten(&s, old), old);
    ty_tensor *got = call_result(&c, made);
    expect_same(got, expected);
    expect_ok(ty_gradients(ty_sum(got, TY_ALL, false), &b, 1, &got_gradient));
    expect_ok(ty_gradients(ty_sum(expected, TY_ALL, false), &b, 1, &expected_gradient));
    expect_same(got_gradient, expected_gradient);
}

TEST(a_rewrite_goes_through_the_constructors) {
    call c = call_begin("rewrite");
    node *x = input(TY_F32, TY_DIMS(4)), *y = node_unary(OP_EXP, x);
    expect_text(rewritten(&(substitution){.from = x, .to = input(TY_F16, TY_DIMS(4))}, y),
                "nodes\n"
                "  %0 = f16 (4) input on cpu number 0\n"
                "  %1 = f32 (4) cast %0\n"
                "  %2 = f32 (4) exp %1\n"
                "  %3 = f16 (4) cast %2\n"
                "  root %3\n");
    assert_null(rewritten(&(substitution){.from = x, .to = input(TY_I32, TY_DIMS(4))}, y));
    assert_string_equal(error_current()->message, "exp is not defined for i32");
    assert_true(rewritten(&(substitution){.from = x, .to = y}, node_weaken(x))->weak);
    call_end(&c, TY_OK);
}

/* Each node is used twice, so there are 2^DEPTH paths, and recursion would overflow the stack. */
TEST(a_rewrite_visits_each_node_of_a_deep_graph_once) {
    enum { DEPTH = 300000 };
    call c = call_begin("rewrite");
    substitution s = {.from = input(TY_F32, TY_DIMS(4)), .to = input(TY_F64, TY_DIMS(5))};
    node *y = s.from;
    for (int i = 0; i < DEPTH; i++) y = node_binary(OP_ADD, y, y);
    y = rewritten(&s, y);
    assert_true(y && y->dtype == TY_F64 && y->count == 5);
    assert_int_equal(s.calls, DEPTH + 1);
    call_end(&c, TY_OK);
}
