/* The programs of examples/onnx, on models of a few weights. EXAMPLES names their folder. */
#include "process.h"
#include "proto.h"
#include "scratch.h"

#include <stb_image_write.h>
#include <stdlib.h>
#include <string.h>

static outcome shell(const char *line) {
    const char *whole = formatted("cd '%s' && PATH='%s':$PATH && %s", scratch("."), getenv("EXAMPLES"), line);
    return process_wait(process_start((const char *const[]){"/bin/sh", "-c", whole, NULL}));
}

static const char *output_of(const char *line) { return expect_outcome(shell(line), 0, "").out; }

/* Each word has a vector of its own, and padding a large one that must not count. */
static void write_encoder(void) {
    scratch_text(
        "tokenizer.json",
        "{\"pre_tokenizer\": {\"type\": \"Whitespace\"}, \"model\": {\"unk_token\": \"?\", \"vocab\": {\"pad\": "
        "0, \"?\": 1, \"cat\": 2, \"kitten\": 3, \"rates\": 4, \"dog\": 5}}}");
    ty_tensor *table = TENSOR(TY_F32, TY_DIMS(6, 3), 9, 9, 9, 0, 0, 0, 1, 0, 0, 0.6, 0.8, 0, 0, 0, 1, 0, 1, 0);
    written("model.onnx",
            model(JOIN(input("input_ids", INT64, "b|t"), input("attention_mask", INT64, "b|t"),
                       input("token_type_ids", INT64, "b|t"), output("vectors", FLOAT, "b|t|3"),
                       weight("table.weight", table), node("Gather", "table.weight|input_ids", "vectors", NOTHING))));
}

static const char *repeated(const char *text, int count) {
    const char *all = "";
    while (count-- > 0) all = formatted("%s%s", all, text);
    return all;
}

TEST(similarity_is_the_readmes_program) {
    const char *program = contents_of(source_path("../examples/onnx/similarity.c"), NULL);
    assert_non_null(strstr(contents_of(source_path("../README.md"), NULL), program));
    write_encoder();
    assert_string_equal(output_of("similarity"), "[1. , 0.6, 0. ]\n");
    expect_outcome(shell("rm model.onnx; similarity"), 1, "model.onnx");
}

TEST(search_ranks_lines_over_several_batches) {
    write_encoder();
    scratch_text("lines", formatted("\xef\xbb\xbf"
                                    "cat\r\n\r\n%sa kitten\r\ncat and dog",
                                    repeated("rates\r\n", 40)));
    const char *best = "a cat\n  1.000  cat\n  0.707  cat and dog\n  0.600  a kitten\n  0.000  rates\n";
    assert_memory_equal(output_of("search model.onnx tokenizer.json lines 'a cat'"), best, strlen(best));
    expect_outcome(shell(": >none; search model.onnx tokenizer.json none cat"), 1, "none is empty");
    expect_outcome(shell("printf 'caf\\351' >old; search model.onnx tokenizer.json old cat"), 1, "not UTF-8");
}

TEST(recognize_looks_at_the_centre_of_a_png_or_a_jpeg) {
    enum { WIDTH = 60, HEIGHT = 20 };
    unsigned char pixels[HEIGHT][WIDTH][3] = {0};
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) pixels[y][x][x >= 20 && x < 40 ? 2 : 0] = 255;
    assert_true(stbi_write_png(scratch("flag.png"), WIDTH, HEIGHT, 3, pixels, 0));
    assert_true(stbi_write_jpg(scratch("flag.jpg"), WIDTH, HEIGHT, 3, pixels, 100));
    scratch_text("labels", "red\ngreen\nblue\n");
    written("colour.onnx",
            model(JOIN(input("x", FLOAT, "n|3|224|224"), output("y", FLOAT, "n|3"),
                       node("GlobalAveragePool", "x", "means", NOTHING), node("Flatten", "means", "y", NOTHING))));
    /* softmax(-0.485 / 0.229, -0.456 / 0.224, 0.594 / 0.225) */
    assert_string_equal(output_of("recognize colour.onnx labels flag.png"),
                        "flag.png\n  0.982  blue\n  0.009  green\n  0.008  red\n");
    assert_true(number_after(output_of("recognize colour.onnx labels flag.jpg"), "jpg\n") > 0.97);
    expect_outcome(shell("recognize colour.onnx labels labels"), 1, "cannot read labels as an image");
    expect_outcome(shell("echo red >few; recognize colour.onnx few flag.png"), 1, "1 names for 3 scores");
}

TEST(finetune_learns_and_its_export_agrees) {
    if (ty_backend_check(TY_BACKEND_LLVM) != TY_OK) skip();
    write_encoder();
    scratch_text("pets", repeated("a cat\nthe dog\nkitten\n", 3));
    scratch_text("money", repeated("rates\nthe rates rose\n", 4));
    const char *out = output_of("finetune model.onnx tokenizer.json sorter pets money");
    assert_true(number_after(out, "step 30  loss ") < 0.8 * number_after(out, "step  1  loss "));
    assert_true(number_after(out, "accuracy ") == 1);
    scratch_text("main.c", "#include \"sorter.h\"\n#include <stdlib.h>\n"
                           "int main(void) {\n"
                           "    int64_t ids[] = {2, 4}, mask[] = {1, 1}, types[] = {0, 0};\n"
                           "    float p[4];\n"
                           "    size_t bytes = sorter_workspace_bytes(2, 1, 1);\n"
                           "    if (sorter_run(ids, mask, types, p, 2, 1, malloc(bytes), bytes, NULL)) return 1;\n"
                           "    return p[0] > p[1] && p[2] < p[3] ? 0 : 2;\n"
                           "}\n");
    output_of("$TEST_CC main.c sorter.o -lm && ./a.out");
}
