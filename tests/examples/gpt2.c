/* The gpt2 program, run as users run it, on models of a few thousand weights. GPT2 names the executable. */
#include "process.h"
#include "scratch.h"
#include "support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SENTENCE "the caf\xc3\xa9 is open; "
#define TINY "--layers", "2", "--heads", "2", "--width", "16", "--context", "32", "--batch", "4", "--sample-tokens", "0"

#define START(...) process_start((const char *const[]){getenv("GPT2"), __VA_ARGS__, NULL})
#define RUN(...) process_wait(START(__VA_ARGS__))
#define SUCCEED(...) expect_outcome(RUN(__VA_ARGS__), 0, "")

static long kernels_compiled(const char *text) {
    const char *digits = strstr(text, " kernels compiled");
    assert_non_null(digits);
    while (digits[-1] >= '0' && digits[-1] <= '9') digits--;
    return strtol(digits, NULL, 10);
}

static const char *repeated(const char *name, const char *start_of_file, const char *line) {
    const char *text = start_of_file;
    for (int i = 0; i < 60; i++) text = formatted("%s%s", text, line);
    return scratch_text(name, text);
}

static const char *corpus(void) { return repeated("corpus.txt", "", SENTENCE); }

static bool same_weights(const char *a, const char *b) {
    size_t a_size;
    size_t b_size;
    const char *a_bytes = contents_of(formatted("%s/model.safetensors", scratch(a)), &a_size);
    const char *b_bytes = contents_of(formatted("%s/model.safetensors", scratch(b)), &b_size);
    return a_size == b_size && memcmp(a_bytes, b_bytes, a_size) == 0;
}

/* A model that has the sentence by heart. */
static const char *trained(void) {
    const char *folder = scratch("trained");
    if (access(folder, F_OK) == 0) return folder;
    outcome o = SUCCEED("train", "--data", corpus(), "--out", folder, TINY, "--steps", "120", "--lr", "0.02");
    assert_true(number_after(o.out, "validation loss ") < 0.2);
    assert_non_null(strstr(o.out, "tokens/s"));
    return folder;
}

static const char *untrained(const char *name, const char *layers, const char *context) {
    SUCCEED("train", "--data", corpus(), "--out", scratch(name), TINY, "--layers", layers, "--context", context,
            "--steps", "0", "--validation", "0");
    return scratch(name);
}

UNIT_TEST(a_trained_model_continues_its_text) {
    outcome o = SUCCEED("generate", "--model", trained(), "--prompt", "the c", "--tokens", "23", "--temperature", "0");
    assert_string_equal(o.out, SENTENCE "the caf\xc3\xa9\n");
    assert_string_equal(SUCCEED("generate", "--model", trained(), "--prompt=the c", "--tokens=23", "--top-k=1").out,
                        o.out);
}

UNIT_TEST(half_a_character_is_never_printed) {
    outcome o = SUCCEED("generate", "--model", trained(), "--prompt", "the c", "--tokens", "3", "--temperature", "0");
    assert_string_equal(o.out, "the caf\xef\xbf\xbd\n");
}

TEST(the_cache_gives_the_logits_of_reading_it_all_at_once) {
    SUCCEED("generate", "--model", trained(), "--prompt", "the ", "--tokens", "4", "--temperature", "0", "--logits",
            scratch("stepped.npy"));
    SUCCEED("generate", "--model", trained(), "--prompt", "the caf", "--tokens", "1", "--temperature", "0", "--logits",
            scratch("at-once.npy"));
    expect_close(ty_narrow(ty_npy_load(scratch("stepped.npy")), 0, 3, 1), ty_npy_load(scratch("at-once.npy")), 1e-4);
}

UNIT_TEST(a_seed_picks_the_sample) {
#define SAMPLE(seed) SUCCEED("generate", "--model", trained(), "--tokens=20", "--temperature=9", "--top-k=0", seed).out
    const char *first = SAMPLE("--seed=1");
    assert_string_equal(SAMPLE("--seed=1"), first);
    assert_string_not_equal(SAMPLE("--seed=2"), first);
}

UNIT_TEST(the_context_limit_is_explained) {
    outcome o = RUN("generate", "--model", trained(), "--prompt", SENTENCE, "--temperature", "0");
    assert_int_equal(strlen(expect_outcome(o, 0, "context limit of 32").out), 32 + 1);
    o = RUN("generate", "--model", trained(), "--prompt", formatted("%s%s", SENTENCE, SENTENCE));
    assert_string_equal(expect_outcome(o, 1, "38 tokens, which leaves no room within the model's context limit").out,
                        "");
}

UNIT_TEST(generating_compiles_nothing_after_the_first_tokens) {
#define GENERATE(model, prompt, tokens)                                                                                \
    SUCCEED("generate", "--model", model, "--prompt", prompt, "--tokens", tokens, "--temperature=0", "--ignore-end").err
    const char *model = untrained("long", "2", "600");
    long kernels = kernels_compiled(GENERATE(model, "ab", "2"));
    const char *report = GENERATE(model, SENTENCE, "500");
    assert_non_null(strstr(report, "500 new"));
    assert_int_equal(kernels_compiled(report), kernels);
    assert_in_range(kernels_compiled(GENERATE(untrained("deep", "12", "600"), "ab", "2")), 1, kernels + 4);
}

UNIT_TEST(twelve_layers_train_on_about_as_many_kernels_as_two) {
#define TRAIN(name, layers, steps)                                                                                     \
    SUCCEED("train", "--data", corpus(), "--out", scratch(name), TINY, "--layers", layers, "--steps", steps).out
    long kernels = kernels_compiled(TRAIN("two", "2", "2"));
    assert_int_equal(kernels_compiled(TRAIN("longer", "2", "9")), kernels);
    assert_in_range(kernels_compiled(TRAIN("twelve", "12", "2")), 1, kernels + kernels / 8);
}

#define NOISY "--data", corpus(), TINY, "--steps=8", "--warmup=2", "--dropout=0.1", "--accumulate=2", "--seed=7"

UNIT_TEST(stopping_and_resuming_gives_the_same_bits) {
    outcome o = SUCCEED("train", "--out", scratch("whole"), NOISY, "--eval-every=3", "--sample-tokens=3");
    assert_non_null(strstr(o.out, "--- sample ---"));
    o = SUCCEED("train", "--out", scratch("it's halved"), NOISY, "--stop-at=5");
    assert_non_null(strstr(o.out, formatted("--resume --out '%s'\\''s halved'\n", scratch("it"))));
    assert_false(same_weights("whole", "it's halved"));
    SUCCEED("train", "--out", scratch("it's halved"), "--resume");
    assert_true(same_weights("whole", "it's halved"));
}

UNIT_TEST(a_memory_budget_gives_the_same_losses) {
#define LONG_WINDOWS                                                                                                   \
    "--data", corpus(), TINY, "--layers=6", "--batch=32", "--steps=2", "--dropout=0.1", "--validation=0"
    const char *plain = SUCCEED("train", "--out", scratch("plain"), LONG_WINDOWS).out;
    const char *lean = SUCCEED("train", "--out", scratch("lean"), LONG_WINDOWS, "--memory-budget=4").out;
    assert_true(fabs(number_after(lean, "2/2  loss ") - number_after(plain, "2/2  loss ")) < 1.5e-4); /* as printed */
    assert_true(number_after(lean, "peak of ") + 3 < number_after(plain, "peak of "));
}

UNIT_TEST(autocast_follows_the_losses_of_f32_and_resumes) {
    double loss = number_after(SUCCEED("train", "--out", scratch("f32"), NOISY).out, "8/8  loss ");
    const char *narrow = SUCCEED("train", "--out", scratch("f16"), NOISY, "--autocast=f16").out;
    assert_true(fabs(number_after(narrow, "8/8  loss ") - loss) < 0.01);
    assert_false(same_weights("f32", "f16"));
    SUCCEED("train", "--out", scratch("f16 halved"), NOISY, "--autocast=f16", "--stop-at=5");
    SUCCEED("train", "--out", scratch("f16 halved"), "--resume");
    assert_true(same_weights("f16", "f16 halved"));
    expect_outcome(RUN("train", "--out", scratch("f8"), NOISY, "--autocast=f8"), 2, "f32, bf16 or f16");
}

UNIT_TEST(ctrl_c_saves_the_step_that_it_reached) {
#define ENDLESS "--data", corpus(), TINY, "--steps=100000000", "--warmup=0", "--eval-every=100000000"
    pid_t child = START("train", "--out", scratch("interrupted"), ENDLESS);
    process_await_output(child, "tokens/s");
    kill(child, SIGINT);
    expect_outcome(process_wait(child), 128 + SIGINT, "");

    ty_safetensors *checkpoint = ty_safetensors_open(scratch("interrupted/checkpoint.safetensors"), NULL);
    assert_non_null(checkpoint);
    SUCCEED("train", "--out", scratch("planned"), ENDLESS, "--stop-at", ty_safetensors_metadata(checkpoint, "step"));
    ty_safetensors_free(checkpoint);
    assert_true(same_weights("interrupted", "planned"));
}

UNIT_TEST(accumulating_equals_a_larger_batch) {
#define FINE_TUNE "--model", trained(), "--data", repeated("other.txt", "", "open the door "), "--steps=3", "--lr=0.01"
    const char *large = SUCCEED("train", "--out", scratch("large"), FINE_TUNE, "--batch=4", "--sample-tokens=0").out;
    const char *small =
        SUCCEED("train", "--out", scratch("small"), FINE_TUNE, "--batch=2", "--accumulate=2", "--sample-tokens=0").out;
    assert_true(number_after(large, "3/3  loss ") < number_after(large, "1/3  loss "));
    assert_true(fabs(number_after(large, "3/3  loss ") - number_after(small, "3/3  loss ")) < 1e-3);
}

UNIT_TEST(text_and_config_may_have_a_bom_and_crlf) {
    const char *plain = SUCCEED("tokenize", "--model", trained(), "--data", repeated("unix.txt", "", "a b\n")).out;
    const char *windows = repeated("windows.txt", "\xef\xbb\xbf", "a b\r\n");
    assert_string_equal(SUCCEED("tokenize", "--model", trained(), "--data", windows).out, plain);

    const char *model = untrained("edited", "2", "32");
    scratch_text("edited/config.json", "\xef\xbb\xbf{\"vocab_size\": 257, \"n_ctx\": 32,\r\n\"n_inner\": null,\r\n"
                                       "\"n_layer\": 2, \"n_head\": 2, \"n_embd\": 16.0}\r\n");
    SUCCEED("generate", "--model", model, "--tokens", "0");
}

UNIT_TEST(merges_apply_by_rank_and_within_words) {
    const char *model = untrained("merges", "1", "32");
    char *vocabulary = contents_of(scratch("merges/vocab.json"), NULL);
    scratch_text("merges/vocab.json", formatted("{\"bc\":257,\"ab\":258,\"aa\":259,\"\xc4\xa0"
                                                "a\":260,\"abc\":261,%s",
                                                vocabulary + 1));
    scratch_text("merges/merges.txt", "#version: 0.2\r\nb c\r\na b\r\na a\r\n\xc4\xa0 a\r\na bc\r\n");
    outcome o = SUCCEED("tokenize", "--model", model, "--text", "abc,aaa,ab  a<|endoftext|>\r\n");
    assert_string_equal(o.out, "261 44 259 97 44 258 32 260 256 13 10\n");
}

UNIT_TEST(bad_text_is_refused_by_its_cause) {
#define TRAIN_ON(file) RUN("train", "--out", scratch("unused"), TINY, "--data", file)
    expect_outcome(TRAIN_ON(scratch_text("latin1.txt", "one\ncaf\xe9\n")), 1, "not UTF-8: line 2 has the byte 0xe9");
    expect_outcome(TRAIN_ON(scratch_file("utf16.txt", "\xff\xfeh\0i\0", 6)), 1, "UTF-16");
    expect_outcome(TRAIN_ON(scratch_text("short.txt", "too short")), 1, "--length 32 needs 33");
    expect_outcome(TRAIN_ON(scratch("absent.txt")), 1, "absent.txt");
    expect_outcome(RUN("generate", "--model", trained(), "--prompt", "caf\xe9"), 1, "not UTF-8");
}

UNIT_TEST(a_bad_model_is_refused_by_its_cause) {
    const char *model = untrained("broken", "1", "32");
    const char *config = contents_of(scratch("broken/config.json"), NULL);
    scratch_text("broken/config.json", formatted("{\"scale_attn_weights\": false,%s", config + 1));
    expect_outcome(RUN("generate", "--model", model), 1, "scale_attn_weights");
    scratch_text("broken/config.json", contents_of(formatted("%s/config.json", trained()), NULL));
    expect_outcome(RUN("generate", "--model", model), 1, "12 missing: 'transformer.h.1.ln_1.weight'");
    scratch_text("broken/model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
    expect_outcome(RUN("generate", "--model", model), 1, "Git LFS pointer");
    expect_outcome(RUN("generate", "--model", scratch("nowhere")), 1, "nowhere is not a folder");
}

UNIT_TEST(mistakes_on_the_command_line_are_explained) {
    expect_outcome(RUN("generate"), 2, "--model");
    expect_outcome(RUN("generate", "--temperature", "0,5"), 2, "--temperature is \"0,5\"");
    expect_outcome(RUN("generate", "--tokens"), 2, "needs a value");
    expect_outcome(RUN("generate", "--help=1"), 2, "--help=1 is no option");
    expect_outcome(RUN("generate", "-xy"), 2, "-xy is no option");
    expect_outcome(RUN("generate", "--tokens=3", "stray", "--help"), 2, "stray is no option");
    expect_outcome(RUN("train", "--epochs", "3"), 2, "--epochs is no option");
    expect_outcome(RUN("train", "--data", corpus(), "--out", scratch("unused"), "--heads=3"), 2, "must divide");
    expect_outcome(RUN("train", "--data", corpus(), "--out", trained()), 1, "--overwrite");
    expect_outcome(RUN("train", "--resume", "--out", trained(), "--layers=3"), 2, "the model's is 2");
    expect_outcome(RUN("train", "--resume", "--out", trained(), "--steps=100"), 2, "the checkpoint has taken 120");
    assert_non_null(strstr(SUCCEED("train", "--help").out, "--accumulate N"));
}
