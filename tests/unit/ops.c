/* Every row of the op table, on whichever backend BACKEND names: its values, its gradient, its way through a saved
 * file, and its rebuilding. A new op fails here until it has an answer below, or a case in `build`. */
#include "differences.h"
#include "frontend/tensor/call.h"
#include "lazy/exchange.h"
#include "lazy/print.h"
#include "lazy/rebuild.h"
#include "lazy/transforms/gradient.h"
#include "lazy/walk.h"
#include "scratch.h"

#include <string.h>

#define FOR_EACH_OP(o) for (op o = 0; (int)(o) < OP_COUNT; (o)++)

/* For each elementwise op, its public function and one result, worked out without the library. */
static const struct answer {
    ty_tensor *(*unary)(ty_tensor *);
    ty_tensor *(*binary)(ty_tensor *, ty_tensor *);
    double x, y, result;
} answers[OP_COUNT] = {
    [OP_NEG] = {ty_neg, NULL, 2, 0, -2},
    [OP_ABS] = {ty_abs, NULL, -2, 0, 2},
    [OP_FLOOR] = {ty_floor, NULL, -2.25, 0, -3},
    [OP_CEIL] = {ty_ceil, NULL, 2.25, 0, 3},
    [OP_TRUNC] = {ty_trunc, NULL, -2.75, 0, -2},
    [OP_ROUND] = {ty_round, NULL, 3.5, 0, 4},
    [OP_SQRT] = {ty_sqrt, NULL, 6.25, 0, 2.5},
    [OP_EXP] = {ty_exp, NULL, 1, 0, M_E},
    [OP_EXP2] = {ty_exp2, NULL, 0.5, 0, M_SQRT2},
    [OP_EXPM1] = {ty_expm1, NULL, 1, 0, M_E - 1},
    [OP_LOG] = {ty_log, NULL, 10, 0, M_LN10},
    [OP_LOG2] = {ty_log2, NULL, 8, 0, 3},
    [OP_LOG1P] = {ty_log1p, NULL, 1, 0, M_LN2},
    [OP_SIN] = {ty_sin, NULL, M_PI / 6, 0, 0.5},
    [OP_COS] = {ty_cos, NULL, M_PI / 3, 0, 0.5},
    [OP_TAN] = {ty_tan, NULL, M_PI / 4, 0, 1},
    [OP_TANH] = {ty_tanh, NULL, M_LN2, 0, 0.6},
    [OP_SIGMOID] = {ty_sigmoid, NULL, M_LN2, 0, 2.0 / 3},
    [OP_ERF] = {ty_erf, NULL, 1, 0, 0.8427007929497149},
    [OP_ADD] = {NULL, ty_add, 7, 2, 9},
    [OP_SUB] = {NULL, ty_sub, 7, 2, 5},
    [OP_MUL] = {NULL, ty_mul, 7, 2, 14},
    [OP_DIV] = {NULL, ty_div, 7, 2, 3.5},
    [OP_REM] = {NULL, ty_fmod, -7, 2, -1},
    [OP_MAX] = {NULL, ty_maximum, 2, 7, 7},
    [OP_MIN] = {NULL, ty_minimum, 7, 2, 2},
    [OP_POW] = {NULL, ty_pow, 7, 2, 49},
    [OP_ATAN2] = {NULL, ty_atan2, 1, -1, 3 * M_PI / 4},
    [OP_AND] = {NULL, ty_bitwise_and, 6, 3, 2},
    [OP_OR] = {NULL, ty_bitwise_or, 6, 3, 7},
    [OP_XOR] = {NULL, ty_bitwise_xor, 6, 3, 5},
    [OP_SHL] = {NULL, ty_bitwise_left_shift, 6, 3, 48},
    [OP_SHR] = {NULL, ty_bitwise_right_shift, -6, 1, -3},
    [OP_LT] = {NULL, ty_lt, 2, 2, 0},
    [OP_LE] = {NULL, ty_le, 2, 2, 1},
    [OP_EQ] = {NULL, ty_eq, 2, 3, 0},
    [OP_NE] = {NULL, ty_ne, 3, 2, 1},
};

/* Released files fix this list for good. */
static const char version_1[] =
    " neg abs floor ceil trunc round sqrt exp exp2 expm1 log log2 log1p sin cos tan tanh sigmoid erf bitcast cast add "
    "sub mul div rem maximum minimum pow atan2 and or xor shl shr lt le eq ne where mulacc sum prod amax amin argmax "
    "argmin cumsum cumprod argsort view pad concat gather scatter scatter_add update const scalar size iota alias "
    "contiguous transient check ";

static bool pass_gradient(node *self, node *gradient, const bool *wanted, node **gradients) {
    (void)wanted;
    gradients[0] = *(const int *)node_parameters(self) == 42 ? gradient : NULL;
    return true;
}

static node *column_indices(void) {
    node *positions = node_iota(&TY_DIMS(2, 3));
    return node_binary(OP_REM, positions, node_const(2, &TY_DIMS(2, 3), TY_I64));
}

/* The op by its own constructor, on three sources of shape (2, 3) and one dtype. NULL for the ops that have none. */
static node *build(op o, node *const *x) {
    static const composite kind = {"passing", pass_gradient, READS_INPUTS};
    static transport network = {.attachment.references = 1};
    const layout column = {.shape = {1, {2}}, .strides = {3}, .offset = 1};
    ty_dtype dtype = x[0]->dtype;
    if (op_is(o, OP_CLASS_REDUCE)) return node_reduce(o, x[0], 1 << 1);
    if (op_is(o, OP_CLASS_SCAN)) return node_scan(o, x[0], 1);
    switch (o) {
    case OP_CAST: return node_cast(x[0], dtype == TY_F64 ? TY_F32 : TY_F64);
    case OP_BITCAST:
        return node_bitcast(x[0], (ty_dtype[]){TY_U8, TY_U16, 0, TY_U32, 0, 0, 0, TY_U64}[dtype_size(dtype) - 1]);
    case OP_WHERE: return node_ternary(o, node_cast(column_indices(), TY_BOOL), x[0], x[1]);
    case OP_VIEW: return node_view(x[0], &column);
    case OP_PAD: return node_pad(x[0], (sym[]){1, 0}, (sym[]){0, 2}, node_view(x[1], &(layout){.offset = 4}));
    case OP_CONCAT: return node_concat(x, 3, 1);
    case OP_GATHER: return node_gather(x[0], column_indices(), 1);
    case OP_SCATTER:
    case OP_SCATTER_ADD: return node_scatter(o, x[0], column_indices(), x[1], 1);
    case OP_UPDATE: return node_update(x[0], &column, node_view(x[1], &column));
    case OP_INPUT: return node_input(3, &TY_DIMS(2, 3), dtype, TY_BACKEND_CPU);
    case OP_CONST: return node_const(scalar_from_int(5, dtype), &TY_DIMS(2, 3), dtype);
    case OP_SCALAR: return node_scalar(scalar_from_int(5, dtype), &TY_DIMS(2, 3), dtype);
    case OP_SIZE: return node_size(x[0]->extents[0]);
    case OP_IOTA: return node_iota(&TY_DIMS(2, 3));
    case OP_ALIAS: return node_marker(o, node_view(x[0], &column));
    case OP_CONTIGUOUS: return node_marker(o, x[0]);
    case OP_DETACH: return node_marker(o, node_marker(OP_ALIAS, x[0]));
    case OP_TOGETHER: return node_together(x, 3);
    case OP_TRANSIENT: return node_transient(node_binary(OP_ADD, x[0], x[1]), 7);
    case OP_COPY: return node_copy(node_const(0, &TY_DIMS(2, 3), dtype), x[0]->backend);
    case OP_CHECK: return node_check_with_message(node_cast(x[0], TY_I64), -1, 9, "origin", "a message");
    case OP_LEAF: return node_leaf(node_marker(OP_ALIAS, x[0]), NULL);
    case OP_COMPOSITE: return node_composite(&kind, node_marker(OP_ALIAS, x[0]), x, 1, &(int){42}, sizeof(int), NULL);
    case OP_EXCHANGE:
        return node_exchange(x[0], x[1], &(exchange){&network, (ty_collective_kind)1, (ty_reduce_op)1, 2});
    case OP_BUFFER:
    case OP_EMPTY:
    case OP_AWAIT:
    case OP_PARAMETER: /* these three exist only in a trace: see api/control.c */
    case OP_CONTROL:
    case OP_RESULT: return NULL;
    default: break;
    }
    if (!op_is(o, OP_CLASS_ELEMENTWISE)) fail_msg("%s needs a case in `build`", op_table[o].name);
    int arity = op_table[o].arity;
    return arity == 1   ? node_unary(o, x[0])
           : arity == 2 ? node_binary(o, x[0], x[1])
                        : node_ternary(o, x[0], x[1], x[2]);
}

static bool can_run(op o) {
    return o != OP_BUFFER && o != OP_INPUT && o != OP_EMPTY && o != OP_LEAF && o != OP_PARAMETER &&
           !op_is(o, OP_CLASS_EFFECT) && !op_is(o, OP_CLASS_CONTROL);
}

static ty_tensor *apply(op o, ty_tensor *const *in) {
    call c = call_begin(op_table[o].name);
    node *x[] = {call_input(&c, in[0]), call_input(&c, in[1]), call_input(&c, in[2])};
    return call_result(&c, c.failed ? NULL : build(o, x));
}

/* Floats lie in (0, 1), where every op is smooth at these points, and integers in 0 to 8. */
static void make_sources(ty_tensor **in, ty_dtype dtype) {
    static const double points[3][6] = {{0.21, 0.83, 0.47, 0.66, 0.05, 0.38},
                                        {0.74, 0.31, 0.59, 0.12, 0.93, 0.27},
                                        {0.44, 0.09, 0.88, 0.53, 0.35, 0.71}};
    for (int i = 0; i < 3; i++) {
        double values[6];
        for (int k = 0; k < 6; k++) values[k] = dtype_is_float(dtype) ? points[i][k] : floor(points[i][k] * 9);
        in[i] = tensor_from_doubles(dtype, TY_DIMS(2, 3), values, 6);
    }
}

static ty_dtype plain_dtype(op o) { return op_takes(o, TY_F32) ? TY_F32 : TY_I32; }

TEST(each_elementwise_op_gives_its_answer) {
    FOR_EACH_OP(o) {
        if (!op_is(o, OP_CLASS_ELEMENTWISE) || op_table[o].arity == 3 || o == OP_CAST || o == OP_BITCAST) continue;
        const struct answer *a = &answers[o];
        if (!a->unary && !a->binary) fail_msg("%s needs a row in `answers`", op_table[o].name);
        ty_tensor *x = VECTOR(plain_dtype(o), a->x), *y = VECTOR(plain_dtype(o), a->y);
        expect_near(apply(o, (ty_tensor *[]){x, y, y}), 1e-6, a->result);
        expect_near(a->unary ? a->unary(x) : a->binary(x, y), 1e-6, a->result);
    }
}

static void apply_each(ty_dtype dtype, ty_tensor **results) {
    ty_tensor *in[3];
    make_sources(in, dtype);
    FOR_EACH_OP(o) results[o] = can_run(o) && op_takes(o, dtype) ? apply(o, in) : in[0];
    expect_ok(ty_eval(results, OP_COUNT));
}

/* The reference is the interpreter without fusion. A tolerance is a few roundings of the dtype. */
TEST(each_op_agrees_with_the_interpreter_in_each_dtype) {
    ty_tensor *got[DTYPE_COUNT][OP_COUNT], *expected[OP_COUNT];
    for (ty_dtype dtype = TY_BOOL; dtype_valid(dtype); dtype++) apply_each(dtype, got[dtype]);
    expect_ok(ty_set_backend(TY_BACKEND_CPU));
    ty_set_fuse(false);
    for (ty_dtype dtype = TY_BOOL; dtype_valid(dtype); dtype++) {
        double tolerance = dtype == TY_F64 ? 1e-15 : dtype == TY_F32 ? 1e-6 : dtype == TY_F16 ? 0x1p-10 : 0x1p-7;
        apply_each(dtype, expected);
        FOR_EACH_OP(o) {
            if (op_table[o].exact || !dtype_is_float(dtype))
                expect_same(got[dtype][o], expected[o]);
            else
                expect_close(got[dtype][o], expected[o], tolerance);
        }
    }
}

TEST(each_op_refuses_the_dtypes_that_it_does_not_take) {
    FOR_EACH_OP(o) {
        for (ty_dtype dtype = TY_BOOL; dtype_valid(dtype); dtype++) {
            if (op_takes(o, dtype) || op_is(o, OP_CLASS_LEAF) || op_is(o, OP_CLASS_MARKER)) continue;
            ty_tensor *in[3];
            make_sources(in, dtype);
            expect_error(apply(o, in), TY_ERROR_DTYPE, op_table[o].name, dtype_name(dtype));
        }
    }
}

static op chosen;

/* All three sources are rows of x, so one check covers the gradient at each. */
static ty_tensor *chosen_of_rows(ty_tensor *x) {
    ty_tensor *y = apply(chosen, (ty_tensor *[]){ty_select(x, 0, 0), ty_select(x, 0, 1), ty_select(x, 0, 2)});
    return ty_cast(y, TY_F64);
}

static bool is_differentiable(op o) {
    if (!can_run(o) || !op_takes(o, TY_F64) || op_is(o, OP_CLASS_LEAF)) return false;
    return !op_is_comparison(o) && !op_gives_positions(o) && o != OP_BITCAST && o != OP_DETACH && o != OP_COPY;
}

TEST(each_gradient_matches_finite_differences) {
    ty_backend backend;
    expect_ok(ty_get_backend(&backend));
    FOR_EACH_OP(o) {
        /* Differences through a cast to f32 are all rounding. */
        if (!is_differentiable(o) || o == OP_CAST) continue;
        expect_ok(ty_set_backend(backend));
        ty_tensor *in[3];
        make_sources(in, TY_F64);
        chosen = o;
        print_message("%s\n", op_table[o].name);
        check_gradients(chosen_of_rows, ty_stack(in, 3, 0));
    }
}

static void make_leaves(call *c, ty_dtype dtype, node **x) {
    ty_tensor *in[3];
    make_sources(in, dtype);
    for (int i = 0; i < 3; i++) x[i] = call_input(c, dtype_is_float(dtype) ? ty_parameter(in[i]) : in[i]);
}

/* Liveness trusts the trait, and keeps no value for such a rule. */
TEST(the_rule_of_a_linear_op_reads_no_float_source) {
    FOR_EACH_OP(o) {
        if (!is_differentiable(o) || !op_table[o].linear) continue;
        call c = call_begin("gradient");
        node *x[3], *gradients[3];
        make_leaves(&c, TY_F64, x);
        node *y = build(o, x);
        ty_dims shape = node_shape(y);
        assert_true(gradient_build(y, node_input(0, &shape, y->dtype, y->backend), x, 3, gradients));
        assert_non_null(gradients[0]);
        node_walk w = {0};
        assert_true(node_walk_add(&w, gradients, 3));
        for (size_t i = 0; i < w.entries.count; i++)
            if (w.entries.at[i].node->op == OP_LEAF) fail_msg("the rule of %s reads a source", op_table[o].name);
        node_walk_free(&w);
        call_end(&c, TY_OK);
    }
}

static ty_status chosen_body(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    out[0] = apply(chosen, in);
    return ty_check(out[0]);
}

/* The header is the first thing after its length, and has no NUL. */
static void expect_in_header(const char *path, const char *part) {
    if (!strstr(contents_of(path, NULL) + sizeof(uint64_t), part)) fail_msg("%s lacks %s", path, part);
}

TEST(each_op_survives_a_saved_file_of_its_version) {
    FOR_EACH_OP(o) {
        if (!can_run(o) || o == OP_COPY) continue;
        const op_info *info = &op_table[o];
        const char *path = scratch(info->name);
        ty_tensor *in[3], *got, *expected;
        make_sources(in, plain_dtype(o));
        chosen = o;
        ty_function *f = ty_compile(chosen_body, NULL, 3, 1, NULL);
        if (o == OP_SIZE) expect_ok(ty_function_dynamic(f, 0, 0, "rows", 4));
        expect_ok(ty_call(f, in, 3, &expected, 1));
        expect_ok(ty_function_save(f, path, NULL));
        ty_function_free(f);
        if (info->since) expect_in_header(path, formatted("\\\"op\\\":\\\"%s\\\"", info->name));
        expect_in_header(path, formatted("\"tarry.function\":\"%d\"", info->since ? info->since : 1));
        f = ty_function_load(path, NULL);
        expect_ok(ty_call(f, in, 3, &got, 1));
        expect_same(got, expected);
        ty_function_free(f);
    }
}

TEST(the_format_names_each_op_and_version_1_is_closed) {
    const char *page = contents_of(source_path("../docs/reference/function-format.md"), NULL);
    size_t length = strlen(" ");
    FOR_EACH_OP(o) {
        const op_info *info = &op_table[o];
        if ((info->since == 1) != (strstr(version_1, formatted(" %s ", info->name)) != NULL))
            fail_msg("%s has the wrong version", info->name);
        if (info->since && !strstr(page, formatted("`%s`", info->name)))
            fail_msg("function-format.md does not describe %s", info->name);
        if (info->since == 1) length += strlen(info->name) + 1;
    }
    assert_int_equal(length, strlen(version_1));
}

static void expect_same_graph(node *a, node *b) {
    text first = {0}, second = {0};
    assert_true(a && b);
    node_print_graph(&first, &a, 1);
    node_print_graph(&second, &b, 1);
    assert_string_equal(first.bytes, second.bytes);
    text_free(&first);
    text_free(&second);
}

/* The new sources are of another dtype, so the rebuilt node must differ from the old. */
TEST(each_op_is_rebuilt_as_its_constructor_builds_it) {
    FOR_EACH_OP(o) {
        if (op_is(o, OP_CLASS_CONTROL)) continue;
        call c = call_begin("rebuild");
        node *x[3], *others[3];
        make_leaves(&c, plain_dtype(o), x);
        bool keeps_dtype = o == OP_CAST || o == OP_BITCAST;
        make_leaves(&c, keeps_dtype ? TY_I32 : plain_dtype(o) == TY_F32 ? TY_F64 : TY_I64, others);
        node *old = o == OP_SIZE ? node_size(sym_symbol(0, 1, 8)) : build(o, x);
        if (!old) {
            assert_null(node_apply(&(operation){.op = o}, x, (size_t)op_table[o].arity));
            assert_int_equal(error_status(), TY_ERROR_INTERNAL);
        } else if (old->source_count == 0) {
            operation what = node_operation(old);
            assert_ptr_equal(node_rebuild(old, NULL, 0), old);
            expect_same_graph(node_apply(&what, NULL, 0), old);
        } else {
            node *expected = build(o, others);
            node *rebuilt = node_rebuild(old, expected->sources, (size_t)expected->source_count);
            expect_same_graph(rebuilt, expected);
            assert_ptr_equal(rebuilt->attachment, old->attachment);
            if (o == OP_COMPOSITE) assert_int_equal(*(const int *)node_parameters(rebuilt), 42);
        }
        if (old) assert_int_equal(old->op, o);
        call_end(&c, TY_OK);
    }
}
