/* The tarry command, which TARRY names, on ONNX files. */
#include "process.h"
#include "proto.h"
#include "scratch.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static outcome shell(const char *line) {
    const char *whole = formatted("cd '%s' && tarry() { '%s' \"$@\"; } && %s", scratch("."), getenv("TARRY"), line);
    return process_wait(process_start((const char *const[]){"/bin/sh", "-c", whole, NULL}));
}

static const char *output_of(const char *line) { return expect_outcome(shell(line), 0, "").out; }

static void expect_within(const char *text, const char *part) {
    if (!strstr(text, part)) fail_msg("no \"%s\" in:\n%s", part, text);
}

/* y = relu(x w), where w doubles. x.npy is an input for it. */
static void write_model(const char *x, const char *w, const char *y, const char *rows) {
    const char *shape = formatted("%s|length|2", rows);
    proto name = text_field(3, y);
    written("m.onnx",
            model(JOIN(input(x, FLOAT, shape), output(y, FLOAT, shape),
                       weight(w, TENSOR(TY_F32, TY_DIMS(2, 2), 2, 0, 0, 2)),
                       node("MatMul", formatted("%s|%s", x, w), "product", name), node("Relu", "product", y, name))));
    expect_ok(ty_npy_save(TENSOR(TY_F32, TY_DIMS(2, 1, 2), 1, -2, 3, 4), scratch("x.npy")));
}

static void write_plain_model(void) { write_model("x", "fc.weight", "y", "batch"); }

static void expect_result(const char *arguments, double factor) {
    output_of(formatted("tarry run %s x.npy -o y.npy", arguments));
    expect_values(ty_npy_load(scratch("y.npy")), factor, 0, 3 * factor, 4 * factor);
}

TEST(run_calls_converts_and_takes_other_weights) {
    write_plain_model();
    expect_result("m.onnx --bound batch=9 --save saved", 2);
    expect_result("saved", 2);
    expect_within(output_of("tarry inspect saved"), "x: f32 (batch <= 9, length <= 1, 2)");
    output_of("cp m.onnx nameless");
    expect_result("nameless", 2);
    ty_module *other = ty_module_new();
    expect_ok(ty_module_register_buffer(ty_module_adopt(other, "fc", ty_module_new()), "weight", ty_eye(2, 2, TY_F32)));
    expect_ok(ty_module_save(other, scratch("other"), NULL));
    ty_module_free(other);
    expect_result("m.onnx --weights other", 1);
    expect_outcome(shell("tarry run m.onnx"), 2, "x: f32 (batch, length, 2)");
    expect_outcome(shell("tarry run m.onnx x.npy --fix batch=3"), 1, "must be f32 (3, length, 2)");
    expect_outcome(shell("tarry run saved x.npy --fix batch=2"), 1, "are for ONNX models");
}

TEST(axes_are_fixed_or_bounded) {
    write_plain_model();
    expect_within(output_of("tarry inspect m.onnx"), "x: f32 (batch <= 4096, length <= 4096, 2)");
    expect_within(output_of("tarry inspect m.onnx --fix batch=1 --bound length=7"), "y: f32 (1, length <= 7, 2)");
    expect_within(output_of("tarry inspect m.onnx x.npy --dot"), "digraph");
    expect_outcome(shell("tarry inspect m.onnx --fix rows=1"), 1,
                   "no dynamic axis 'rows'; they have 'batch', 'length'");
    expect_outcome(shell("tarry inspect m.onnx --fix batch"), 2, "--fix takes AXIS=N");
    expect_outcome(shell("tarry inspect m.onnx --bound batch=0"), 2, "at least 1");
    expect_outcome(shell("tarry inspect m.onnx --fix batch=1 --bound batch=2"), 2, "given twice");
    expect_outcome(shell("head -c 40 m.onnx >cut.onnx; tarry inspect cut.onnx"), 1, "tarry: cut.onnx: it is cut off");
}

TEST(bench_times_either_kind_of_file) {
    write_plain_model();
    const char *out = output_of("tarry bench m.onnx --repeat 3");
    expect_within(out, "x: f32 (batch = 1, length = 128, 2)");
    expect_within(out, "over 3 calls");
    assert_true(number_after(out, "median: ") > 0 && number_after(out, "kernels: ") >= 1);
    assert_true(number_after(out, "median: ") >= number_after(out, "fastest "));
    expect_within(output_of("tarry bench m.onnx x.npy --repeat 1"), "inputs:\n  x: f32 (batch = 2, length = 1, 2)");
    output_of("tarry run m.onnx x.npy --bound batch=9 --save saved");
    out = expect_outcome(shell("tarry bench saved --repeat 2 --profile"), 0, "GFLOP/s").out;
    expect_within(out, "(batch = 9, length = 1, 2)");

    written("picky.onnx", model(JOIN(input("x", FLOAT, "1|width"), output("y", FLOAT, "1|3"),
                                     weight("w", ty_eye(3, 3, TY_F32)), node("MatMul", "x|w", "y", NOTHING))));
    expect_outcome(shell("tarry bench picky.onnx"), 1, "the values too.\n  x: f32 (1, width = 128)");
    output_of("tarry bench picky.onnx --fix width=3 --repeat 1");
}

static void expect_export_works(void) {
    scratch_text("main.c", "#include \"m.h\"\n#include <stdio.h>\n#include <stdlib.h>\n"
                           "int main(void) {\n"
                           "    float x[] = {1, -2, 3, 4}, y[4];\n"
                           "    size_t bytes = m_workspace_bytes(1, 2, 1);\n"
                           "    int status = m_run(x, y, 1, 2, malloc(bytes), bytes, NULL);\n"
                           "    printf(\"%d: %g %g %g %g\", status, y[0], y[1], y[2], y[3]);\n"
                           "}\n");
    const char *line = "tarry export m.onnx --output m && $TEST_CC -std=c11 -Wall -Werror main.c m.o -lm && ./a.out";
    assert_string_equal(output_of(line), "0: 2 0 6 8");
}

TEST(an_export_links_with_libc_alone) {
    if (ty_backend_check(TY_BACKEND_LLVM) != TY_OK) skip();
    write_plain_model();
    expect_export_works();
}

/* It would end a comment, a string or a line in each language that is generated, or command a terminal. */
#define HOSTILE "*/\n#error INJECTED\r\n\"]; INJECTED [label=\"\x1b[2J\xc2\x9b\xe2\x80\xae<b>%s%n\xc3\xa9?\?/\\"

static void expect_plain(const char *text) {
    for (const char *c = text; *c; c++)
        if ((*c > 0 && *c < ' ' && *c != '\n') || strncmp(c, "\xc2\x9b", 2) == 0)
            fail_msg("control characters in:\n%s", text);
    assert_null(strstr(text, "\n#error"));
}

/* The text that is outside double quotes. */
static const char *unquoted(const char *text) {
    char *kept = formatted("%s", text), *end = kept;
    for (bool inside = false; *text; text++) {
        if (inside && *text == '\\')
            text++;
        else if (*text == '"')
            inside = !inside;
        else if (!inside)
            *end++ = *text;
    }
    *end = '\0';
    return kept;
}

TEST(names_stay_plain_text) {
    write_model("x" HOSTILE, "w" HOSTILE, "y" HOSTILE, "n" HOSTILE);
    expect_plain(output_of("tarry inspect m.onnx"));
    expect_plain(output_of("tarry bench m.onnx --repeat 1 --profile --trace trace.json 2>&1"));
    expect_plain(expect_outcome(shell("tarry run m.onnx"), 2, "INJECTED").err);
    expect_ok(ty_npy_save(F32(1), scratch("wrong.npy")));
    expect_plain(expect_outcome(shell("tarry run m.onnx wrong.npy"), 1, "INJECTED").err);
    expect_plain(expect_outcome(shell("tarry run m.onnx x.npy --bound 'n" HOSTILE "=1'"), 1, "INJECTED").err);
    expect_plain(expect_outcome(shell("tarry run m.onnx x.npy --fix absent=1"), 1, "INJECTED").err);
    expect_plain(output_of("TARRY_DEBUG=nodes,graph,schedule,loops,source tarry run m.onnx x.npy 2>&1"));
    const char *dot = output_of("tarry inspect m.onnx --dot");
    expect_plain(dot);
    expect_within(dot, "INJECTED");
    assert_null(strstr(unquoted(dot), "INJECTED"));

    json_t *trace = json_load_file(scratch("trace.json"), 0, NULL);
    assert_non_null(trace);
    json_decref(trace);
    expect_result("m.onnx --save saved", 2);
    ty_function *saved = ty_function_load(scratch("saved"), NULL);
    assert_non_null(saved);
    assert_string_equal(ty_function_info(saved, TY_ROLE_INPUT, 0)->name, "x" HOSTILE);
    ty_function_free(saved);

    if (ty_backend_check(TY_BACKEND_LLVM) != TY_OK) return;
    expect_export_works();
    expect_plain(contents_of(scratch("m.h"), NULL));
}

TEST(names_that_are_alike_in_c_are_kept_apart) {
    if (ty_backend_check(TY_BACKEND_LLVM) != TY_OK) skip();
    write_model("int", "1", "int.", "length!");
    expect_export_works();
}

TEST(a_name_that_is_not_utf8_runs_and_is_explained_when_saved) {
    write_model("caf\xe9", "w\xff", "y", "batch");
    expect_result("m.onnx", 2);
    expect_outcome(shell("tarry run m.onnx x.npy --save saved"), 1, "UTF-8");
}
