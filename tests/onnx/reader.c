/* The reader of ONNX files, on ones that are damaged or hostile. */
#include "failing.h"
#include "proto.h"
#include "scratch.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tarry/onnx.h>
#include <unistd.h>

#define X_TO_Y input("x", FLOAT, "n|4"), output("y", FLOAT, "n|4")

static void check_refused(place at, const char *path, ty_status status, const char *cause) {
    ty_function *f = ty_onnx_load(path, NULL);
    ty_function_free(f);
    check_error(at, f ? TY_OK : ty_last_status(), status, ARRAY_OF(const char *, path, cause));
}
#define expect_refused(file, cause) check_refused(HERE, written("bad.onnx", file), TY_ERROR_FORMAT, cause)
#define expect_graph_refused(cause, ...) expect_refused(model(JOIN(X_TO_Y, __VA_ARGS__)), cause)

static ty_tensor *result_of(const char *path, ty_tensor *x) {
    ty_function *f = ty_onnx_load(path, NULL);
    if (!f) return ty_error_tensor(ty_last_status(), ty_last_error());
    ty_tensor *y;
    ty_status status = ty_call(f, &x, 1, &y, 1);
    ty_function_free(f);
    return status == TY_OK ? y : ty_error_tensor(status, ty_last_error());
}

static ty_tensor *one_row(void) { return TENSOR(TY_F32, TY_DIMS(1, 4), 1, -2, 3, -4); }

/* 2 relu(x) + 1, by way of small and large weights, a function, and arithmetic on shapes. */
static proto varied_model(proto one) {
    proto graph = JOIN(X_TO_Y, weight("a.b.in", ty_eye(4, 80, TY_F32)), weight("a.out", ty_eye(80, 4, TY_F32)), one,
                       node("MatMul", "x|a.b.in", "wide", NOTHING), node("MatMul", "wide|a.out", "same", NOTHING),
                       call("twice", "same", "doubled"), node("Shape", "x", "shape", NOTHING),
                       node("Add", "doubled|one", "sum", NOTHING), node("Reshape", "sum|shape", "y", NOTHING));
    return JOIN(function("twice", JOIN(node("Relu", "x", "r", NOTHING), node("Add", "r|r", "y", NOTHING))),
                model(graph));
}

static proto listed_one(void) { return initializer("one", FLOAT, "", field(4, (proto){"\0\0\x80\x3f", 4})); }

TEST(a_file_that_is_cut_anywhere_is_refused) {
    proto whole = varied_model(listed_one());
    expect_values(result_of(written("whole.onnx", whole), one_row()), 3, 1, 7, 1);
    expect_refused(NOTHING, "it is empty");
    for (size_t size = 1; size < whole.size; size += size < 200 || whole.size - size < 300 ? 1 : 97)
        expect_refused(((proto){whole.at, size}), "cut off");
}

TEST(a_damaged_byte_never_does_harm) {
    proto whole = varied_model(listed_one());
    char *bytes = (char *)JOIN(whole).at;
    int refused = 0;
    for (size_t at = 0; at < whole.size; at++) {
        if (at >= 4 && memcmp(bytes + at - 4, "\0\0\0\0", 5) == 0) continue; /* among the weights */
        for (int flip = 1; flip < 256; flip <<= 7) {
            bytes[at] = (char)(whole.at[at] ^ flip);
            ty_scope scope = ty_scope_open();
            ty_status status =
                status_of_tensor(result_of(written("damaged.onnx", (proto){bytes, whole.size}), one_row()));
            if (status == TY_ERROR_INTERNAL || status == TY_ERROR_MEMORY) fail_msg("byte %zu: %s", at, ty_last_error());
            refused += status != TY_OK;
            ty_scope_close(scope);
        }
        bytes[at] = whole.at[at];
    }
    assert_true(refused > 400);
}

#define BYTES(literal) ((proto){literal, sizeof(literal) - 1})

TEST(damage_is_named) {
    expect_refused(BYTES("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
    expect_refused(BYTES("<!DOCTYPE html>"), "a web page");
    expect_refused(BYTES("PK\x03\x04"), "a zip archive");
    expect_refused(BYTES("\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "more than ten bytes");
    expect_refused(BYTES("\x08\x08\x0f"), "unknown type at byte 2");
    expect_refused(model(BYTES("\x0a\x05")), "runs past the end of its message");
    expect_graph_refused("has a NUL in it", node("Relu", "x", "y", field(3, BYTES("a\0b"))));
    expect_graph_refused("nothing defines the value 'z'", node("Relu", "z", "y", NOTHING));
    expect_graph_refused("'y' is defined twice", node("Relu", "x", "y", NOTHING), node("Neg", "x", "y", NOTHING));
    expect_graph_refused("lacks input 1", node("Add", "x", "y", NOTHING));
    check_refused(HERE, scratch_folder("folder.onnx"), TY_ERROR_IO, "");
}

TEST(cycles_are_refused_but_disorder_is_not) {
    expect_graph_refused("a cycle", node("Add", "x|y", "y", NOTHING));
    expect_graph_refused("a cycle", node("Add", "x|b", "y", NOTHING), node("Neg", "y", "a", NOTHING),
                         node("Neg", "a", "b", NOTHING));
    proto reads_y = JOIN(node("Neg", "y", "inner", NOTHING), output("inner", FLOAT, "n|4"));
    expect_graph_refused("a cycle", node("Relu", "x", "y", graph_attribute("body", reads_y)));
    proto calling = model(JOIN(X_TO_Y, call("f", "x", "y")));
    expect_refused(JOIN(calling, function("f", call("g", "x", "y")), function("g", call("f", "x", "y"))),
                   "calls itself");
    proto backwards = model(JOIN(X_TO_Y, node("Neg", "a", "y", NOTHING), node("Relu", "x", "a", NOTHING)));
    expect_values(result_of(written("backwards.onnx", backwards), one_row()), -1, 0, -3, 0);
}

/* f0 calls f1, and so on, each that many times in a row. */
static proto nested_calls(int depth, int times) {
    proto *parts = calloc((size_t)depth + 1, sizeof *parts);
    for (int i = 0; i < depth; i++) {
        const char *next = formatted("f%d", i + 1);
        proto body = times == 1 ? call(next, "x", "y") : JOIN(call(next, "x", "t"), call(next, "t", "y"));
        parts[i] = function(formatted("f%d", i), i + 1 < depth ? body : node("Neg", "x", "y", NOTHING));
    }
    parts[depth] = model(JOIN(X_TO_Y, call("f0", "x", "y")));
    proto all = join(parts, (size_t)depth + 1);
    free(parts);
    return all;
}

TEST(nesting_is_bounded) {
    proto graph = node("Neg", "x", "y", NOTHING);
    for (int depth = 0; depth < 500; depth++) graph = node("If", "x", "y", graph_attribute("then_branch", graph));
    expect_graph_refused("nest more than 32 deep", graph);
    expect_values(result_of(written("deep.onnx", nested_calls(31, 1)), one_row()), -1, 2, -3, 4);
    expect_refused(nested_calls(32, 1), "nest more than 32 deep");
    expect_refused(nested_calls(20000, 1), "nest more than 32 deep");
    expect_refused(nested_calls(30, 2), "more than 1048576 nodes");
}

static proto many(proto unit, size_t count) {
    proto all = unit;
    while (all.size < count * unit.size) all = JOIN(all, all);
    return (proto){all.at, count * unit.size};
}

TEST(a_declared_size_costs_nothing_until_the_file_bears_it_out) {
    expect_ok(ty_set_memory_limit(1 << 20));
    expect_refused(JOIN(BYTES("\x08\x08\x3a"), varint((uint64_t)1 << 62)), "cut off");
    expect_refused(JOIN(BYTES("\x08\x08\x3a"), varint(UINT64_MAX)), "cut off");
    expect_graph_refused("has 4 bytes, but its shape needs 4398046511104",
                         initializer("y", FLOAT, "1048576|1048576", raw_data("abcd", 4)));
    expect_graph_refused("has 0 values", initializer("y", INT64, "1099511627776", NOTHING));
    expect_graph_refused("over 2^56 elements", initializer("y", FLOAT, "4294967296|4294967296", NOTHING));
    expect_graph_refused("over 2^56 elements", initializer("y", FLOAT, "0|4294967296|4294967296", NOTHING));
    expect_graph_refused("negative extent", initializer("y", FLOAT, "-1", NOTHING));
    expect_graph_refused("rank is above 16", initializer("y", FLOAT, "", many(number_field(1, 1), 17)));
    expect_graph_refused("the limit is 2^40", input("y", FLOAT, "9000000000000000000"));
    expect_graph_refused("the limit is 1048576", many(field(1, NOTHING), (1 << 20) + 1));
    expect_graph_refused("the limit is 65536", many(field(11, NOTHING), 1 << 16));
    expect_graph_refused("the limit is 256", node("Relu", "x", "y", many(int_attribute("a", 1), 257)));
    expect_graph_refused("the limit is 65536", node("Relu", "x", "y", field(3, many(BYTES("a"), (1 << 16) + 1))));
    expect_graph_refused("more than 4194304", many(node("Sum", "", "", many(field(1, NOTHING), 60000)), 70));

    /* What a model computes can be of any size, so that is met at the call. */
    const int64_t extents[] = {1 << 20, 1 << 20};
    proto vast = JOIN(X_TO_Y, initializer("shape", INT64, "2", raw_data(extents, sizeof extents)),
                      node("ConstantOfShape", "shape", "y", NOTHING));
    expect_error(result_of(written("vast.onnx", model(vast)), one_row()), TY_ERROR_MEMORY, "limit");
    expect_ok(ty_set_memory_limit(0));
}

static const char *with_external(const char *location, const char *offset, const char *length) {
    proto one = initializer("one", FLOAT, "", external_data(location, offset, length));
    return written("inside/model.onnx", varied_model(one));
}

static void make_external_files(void) {
    if (access(scratch("inside"), F_OK) == 0) return;
    const float values[] = {0, 1};
    scratch_folder("inside");
    scratch_folder("inside/deeper");
    scratch_folder("inside-not");
    scratch_file("inside/deeper/data", values, sizeof values);
    scratch_file("outside", values, sizeof values);
    scratch_file("inside-not/data", values, sizeof values);
    assert_int_equal(symlink("deeper/data", scratch("inside/link-in")), 0);
    assert_int_equal(symlink("../outside", scratch("inside/link-out")), 0);
    assert_int_equal(symlink("../inside-not", scratch("inside/folder-out")), 0);
    assert_int_equal(symlink("loop", scratch("inside/loop")), 0);
    assert_int_equal(mkfifo(scratch("inside/pipe"), 0600), 0);
}

TEST(external_data_must_lie_in_the_models_folder) {
    make_external_files();
    expect_values(result_of(with_external("deeper/data", "4", "4"), one_row()), 3, 1, 7, 1);
    expect_values(result_of(with_external("./link-in", NULL, NULL), one_row()), 2, 0, 6, 0);
    const char *outside[] = {"../outside", "deeper/../../outside", scratch("outside"), "link-out", "folder-out/data"};
    for (size_t i = 0; i < LENGTH_OF(outside); i++)
        check_refused(HERE, with_external(outside[i], NULL, NULL), TY_ERROR_FORMAT, "outside the model's folder");
    check_refused(HERE, with_external("absent", NULL, NULL), TY_ERROR_IO, "'absent': No such file");
    check_refused(HERE, with_external("loop", NULL, NULL), TY_ERROR_IO, "symbolic links");
    check_refused(HERE, with_external("pipe", NULL, NULL), TY_ERROR_IO, "pipe");
    check_refused(HERE, with_external(NULL, NULL, NULL), TY_ERROR_FORMAT, "no location");
}

TEST(external_data_must_lie_in_its_file) {
    make_external_files();
    check_refused(HERE, with_external("link-in", "5", NULL), TY_ERROR_FORMAT, "beyond the end");
    check_refused(HERE, with_external("link-in", "-4", NULL), TY_ERROR_FORMAT, "not a count of bytes");
    check_refused(HERE, with_external("link-in", "18446744073709551614", NULL), TY_ERROR_FORMAT, "not a count");
    check_refused(HERE, with_external("link-in", "0", "8"), TY_ERROR_FORMAT, "its shape needs 4");
    proto shared = many(initializer("y", FLOAT, "2", external_data("link-in", NULL, NULL)), 20);
    check_refused(HERE, written("inside/model.onnx", model(shared)), TY_ERROR_FORMAT, "more than 16 times its size");
}

/* The test is linked with the libraries' archives, so their calls of these come here. The core allocates through
 * failing.h, whose count the extension's calls share. */
static int64_t comparisons;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker fixes the names
#define WRAP(type, name, parameters, body)                                                                             \
    type __real_##name parameters;                                                                                     \
    type __wrap_##name parameters;                                                                                     \
    type __wrap_##name parameters { return body; }
WRAP(void *, malloc, (size_t size), must_fail() ? NULL : __real_malloc(size))
WRAP(void *, calloc, (size_t count, size_t size), must_fail() ? NULL : __real_calloc(count, size))
WRAP(int, strcmp, (const char *a, const char *b), (comparisons++, __real_strcmp(a, b)))
WRAP(int, strncmp, (const char *a, const char *b, size_t n), (comparisons++, __real_strncmp(a, b, n)))
WRAP(int, memcmp, (const void *a, const void *b, size_t n), (comparisons++, __real_memcmp(a, b, n)))
// NOLINTEND(bugprone-reserved-identifier)

TEST(each_allocation_may_fail) {
    make_external_files();
    const char *path = with_external("deeper/data", "4", NULL);
    ty_tensor *x = one_row();
    expect_ok(result_of(path, x));
    for (int pass = 0; pass < 2; pass++) {
        failure_lasts = pass == 1;
        int64_t n = 0;
        for (bool reached = true; reached; n++) {
            ty_scope scope = ty_scope_open();
            until_failure = n;
            ty_tensor *y = result_of(path, x);
            reached = atomic_exchange(&until_failure, NEVER) < 0;
            if (ty_check(y) != TY_ERROR_MEMORY || !reached) expect_values(y, 3, 1, 7, 1);
            ty_scope_close(scope);
        }
        assert_true(n > 50);
    }
}

/* A chain in which every other node has a weight of its own. The nodes are listed last first. */
static const char *chain(size_t nodes) {
    proto *parts = calloc(nodes + 1, sizeof *parts), row = raw_data((float[]){1, 1, 1, 1}, 4 * sizeof(float));
    for (size_t i = 0; i < nodes; i++) {
        const char *from = i ? formatted("v%zu", i) : "x", *to = i + 1 < nodes ? formatted("v%zu", i + 1) : "y";
        const char *name = formatted(i % 4 ? "w%zu" : "layer.%zu.bias", i);
        parts[nodes - i] =
            i % 2 ? node("Relu", from, to, NOTHING)
                  : JOIN(initializer(name, FLOAT, "4", row), node("Add", formatted("%s|%s", from, name), to, NOTHING));
    }
    parts[0] = JOIN(X_TO_Y);
    const char *path = written("chain.onnx", model(join(parts, nodes + 1)));
    free(parts);
    return path;
}

/* The comparisons of names and the allocations that loading takes. */
static int64_t work_to_load(const char *path) {
    comparisons = 0;
    until_failure = NEVER;
    ty_function *f = ty_onnx_load(path, NULL);
    assert_non_null(f);
    int64_t work = comparisons + (NEVER - until_failure);
    ty_function_free(f);
    return work;
}

/* Sorting the names accounts for the part above 8. */
TEST(loading_is_linear_in_the_nodes) {
    size_t nodes = (size_t)environment_number("TEST_NODES", 16000);
    const char *path = chain(nodes / 8);
    double sum = (double)nodes / 16;
    expect_values(result_of(path, ty_zeros(TY_DIMS(1, 4), TY_F32)), sum, sum, sum, sum);
    int64_t small = work_to_load(path), large = work_to_load(chain(nodes));
    assert_true(small > (int64_t)nodes / 8);
    assert_in_range(large, small, 11 * small);
}
