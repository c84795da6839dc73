/* The classifier, run as users run it, on a small data set of its own. CLASSIFY names the executable. */
#include "data_set.h"
#include "process.h"
#include "scratch.h"
#include "support.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define COMMAND(...) ((const char *const[]){getenv("CLASSIFY"), __VA_ARGS__, NULL})
#define RUN(...) process_wait(process_start(COMMAND(__VA_ARGS__)))
#define TRAIN_IMAGES "train-images-idx3-ubyte.gz"
#define TRAIN_LABELS "train-labels-idx1-ubyte.gz"

UNIT_TEST(it_learns_and_reports_in_plain_lines) {
    const char *out = expect_outcome(RUN("--data", data_set("plain")), 0, "").out;
    assert_non_null(strstr(out, "\nepoch 5/5 100%  loss "));
    assert_null(strpbrk(out, "\r\033"));
    assert_string_equal(strstr(out, "test accuracy"), "test accuracy 1.0000\n");
}

UNIT_TEST(the_convolutional_network_learns) {
    const char *out = expect_outcome(RUN("--data", data_set("conv"), "--conv", "--steps", "5"), 0, "").out;
    assert_true(number_after(out, "step 5 loss") < number_after(out, "step 1 loss") - 0.05);
}

/* What the program shows on a terminal of that width. */
static const char *shown_on_terminal(const char *const *command, unsigned short columns) {
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    if (terminal < 0) skip();
    assert_true(grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    assert_int_equal(ioctl(terminal, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = columns}), 0);
    assert_int_equal(setenv("TERM", "xterm", 1), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, ptsname(terminal), O_WRONLY | O_NOCTTY, 0);
    pid_t child;
    assert_int_equal(posix_spawn(&child, command[0], &actions, NULL, (char *const *)command, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    static char shown[4096];
    size_t length = 0;
    for (ssize_t count; (count = read(terminal, shown + length, sizeof shown - 1 - length)) > 0;)
        length += (size_t)count;
    shown[length] = '\0';
    close(terminal);
    expect_outcome(process_wait(child), 0, "");
    return shown;
}

UNIT_TEST(a_terminal_gets_a_bar_that_fits) {
    const char *const *command = COMMAND("--data", data_set("terminal"), "--epochs", "1");
    const char *wide = shown_on_terminal(command, 100);
    assert_non_null(strstr(wide, "\repoch 1/1 [##############################] 100%  loss "));
    assert_non_null(strstr(wide, " images/s\033[K\r\ntest accuracy "));
    assert_non_null(strstr(shown_on_terminal(command, 21), "\repoch 1/1 100%  loss\033[K"));
}

UNIT_TEST(a_missing_file_is_named) {
    const char *folder = data_set("missing"), *path = formatted("%s/" TRAIN_LABELS, folder);
    assert_int_equal(unlink(path), 0);
    expect_outcome(RUN("--data", folder), 1, formatted("%s: No such file", path));
}

UNIT_TEST(a_file_that_is_cut_off_anywhere_is_named) {
    const char *folder = data_set("cut"), *path = formatted("%s/" TRAIN_IMAGES, folder);
    struct stat whole;
    assert_int_equal(stat(path, &whole), 0);
    const off_t lengths[] = {whole.st_size - 1, whole.st_size / 2, 5, 0};
    for (size_t i = 0; i < LENGTH_OF(lengths); i++) {
        assert_int_equal(truncate(path, lengths[i]), 0);
        expect_outcome(RUN("--data", folder), 1, formatted("%s: the file is cut off", path));
    }
}

UNIT_TEST(files_of_the_wrong_kind_and_labels_out_of_range_are_refused) {
    const char *folder = data_set("wrong");
    unsigned char labels[IMAGES] = {[7] = 42};
    write_idx(formatted("%s/" TRAIN_LABELS, folder), 1, labels, sizeof labels);
    expect_outcome(RUN("--data", folder), 1, "42");
    scratch_text("wrong/" TRAIN_IMAGES, "<html>Not found</html>");
    expect_outcome(RUN("--data", folder), 1, TRAIN_IMAGES ": this is not an IDX file");
}

UNIT_TEST(bad_flags_get_a_message) {
    expect_outcome(RUN("--epochs", "0"), 2, "--epochs takes a whole number of at least 1");
    expect_outcome(RUN("--nonsense"), 2, "usage: classify");
}
