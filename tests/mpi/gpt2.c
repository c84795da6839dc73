/* `mpirun -n N gpt2 train` on a tiny model. MPIRUN and GPT2 name the two programs. */
#include "process.h"
#include "scratch.h"
#include "support.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define ALONE(...) process_start((const char *const[]){getenv("GPT2"), "train", __VA_ARGS__, NULL})
/* Each rank leaves its process number in a file, named by its rank, before it becomes gpt2. */
#define RANKS(count, ...)                                                                                              \
    process_start((const char *const[]){getenv("MPIRUN"), "-n", count, "sh", "-c",                                     \
                                        "echo $$ >\"$0$OMPI_COMM_WORLD_RANK\"; exec \"$@\"", scratch("rank"),          \
                                        getenv("GPT2"), "train", __VA_ARGS__, NULL})
#define TINY "--data", corpus(), "--layers=1", "--heads=2", "--width=8", "--context=16", "--batch=4", "--accumulate=2"
#define ENDLESS "--steps=100000000", "--warmup=0", "--sample-tokens=0"

static const char *corpus(void) { return source_path("../LICENSE"); }

static outcome succeed(pid_t child) { return expect_outcome(process_wait(child), 0, ""); }

static void signal_rank_1(int number) {
    pid_t rank = (pid_t)number_after(contents_of(scratch("rank1"), NULL), "");
    assert_true(rank > 1);
    assert_int_equal(kill(rank, number), 0);
}

static int saved_step(const char *folder) {
    ty_safetensors *checkpoint = ty_safetensors_open(formatted("%s/checkpoint.safetensors", folder), NULL);
    assert_non_null(checkpoint);
    int step = (int)number_after(ty_safetensors_metadata(checkpoint, "step"), "");
    ty_safetensors_free(checkpoint);
    return step;
}

/* Adam magnifies rounding where a gradient is zero in theory, as that of the keys' bias is, so this takes matrices. */
static void expect_close_matrices(const char *folder, const char *expected_folder) {
    ty_safetensors *file = ty_safetensors_open(folder, NULL);
    ty_safetensors *expected = ty_safetensors_open(expected_folder, NULL);
    assert_int_equal(ty_safetensors_count(expected), 16);
    for (size_t i = 0; i < ty_safetensors_count(expected); i++) {
        ty_tensor *weight = ty_safetensors_tensor(file, ty_safetensors_name(expected, i));
        if (ty_rank(weight) != 1)
            expect_close(weight, ty_safetensors_tensor(expected, ty_safetensors_name(expected, i)), 1e-5);
    }
    ty_safetensors_free(file);
    ty_safetensors_free(expected);
}

TEST(two_and_three_ranks_train_as_one_process_does) {
    const char *log = succeed(ALONE("--out", scratch("1"), TINY, "--steps=20")).out;
    for (const char *const *count = (const char *const[]){"2", "3", NULL}; *count; count++) {
        const char *shared = succeed(RANKS(*count, "--out", scratch(*count), TINY, "--steps=20")).out;
        expect_close_matrices(scratch(*count), scratch("1"));
        assert_true(fabs(number_after(shared, "20/20  loss") - number_after(log, "20/20  loss")) < 2e-4);
        assert_true(fabs(number_after(shared, "validation loss") - number_after(log, "validation loss")) < 2e-4);
        assert_null(strstr(strstr(shared, "saved to") + 1, "saved to"));
    }
}

UNIT_TEST(a_signal_to_one_rank_saves_and_stops_them_all) {
    pid_t job = RANKS("2", "--out", scratch("stopped"), TINY, ENDLESS, "--eval-every=100000000");
    process_await_output(job, "tokens/s");
    signal_rank_1(SIGTERM);
    process_wait(job);
    assert_true(saved_step(scratch("stopped")) >= 1);
}

TEST(a_killed_rank_ends_the_job_and_other_ranks_resume_it) {
    pid_t job = RANKS("2", "--out", scratch("killed"), TINY, ENDLESS, "--eval-every=5");
    process_await_output(job, "saved to");
    signal_rank_1(SIGKILL);
    assert_int_not_equal(process_wait(job).status, 0);

    /* Three ranks and one process go on from the same checkpoint. */
    int step = saved_step(scratch("killed"));
    const char *stop = formatted("--stop-at=%d", step + 3);
    size_t size;
    scratch_folder("copy");
    const char *files[] = {"checkpoint.safetensors", "config.json", "vocab.json", "merges.txt"};
    for (size_t i = 0; i < LENGTH_OF(files); i++) {
        const char *bytes = contents_of(scratch(formatted("killed/%s", files[i])), &size);
        scratch_file(formatted("copy/%s", files[i]), bytes, size);
    }
    succeed(RANKS("3", "--resume", "--out", scratch("killed"), stop));
    succeed(ALONE("--resume", "--out", scratch("copy"), stop));
    assert_int_equal(step % 5, 0);
    assert_int_equal(saved_step(scratch("killed")), step + 3);
    expect_close_matrices(scratch("killed"), scratch("copy"));
}

UNIT_TEST(ranks_with_different_settings_say_so) {
    const char *gpt2 = getenv("GPT2");
    const char *out = scratch("unused");
    const char *const command[] = {
        getenv("MPIRUN"), "-n",    "1", gpt2, "train",     "--out", out, TINY, ":", "-n", "1", gpt2,
        "train",          "--out", out, TINY, "--steps=7", NULL};
    expect_outcome(process_wait(process_start(command)), 1, "ranks 0 and 1 differ in steps");
}
