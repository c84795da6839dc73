/* A child's output goes to files rather than pipes, so it never waits for a reader. */
#include "process.h"

#include "runner.h"
#include "scratch.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t process_start(const char *const *arguments) {
    assert_non_null(arguments[0]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, scratch_text("out", ""), O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, scratch_text("err", ""), O_WRONLY, 0);
    pid_t child;
    assert_int_equal(posix_spawn(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

void process_await_output(pid_t child, const char *text) {
    siginfo_t ended = {0};
    while (!strstr(contents_of(scratch("out"), NULL), text)) {
        if (ended.si_pid != 0) fail_msg("it ended before printing \"%s\":\n%s", text, process_wait(child).err);
        usleep(5000);
        waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT);
    }
}

outcome process_wait(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return (outcome){WIFEXITED(status) ? WEXITSTATUS(status) : -1, contents_of(scratch("out"), NULL),
                     contents_of(scratch("err"), NULL)};
}

outcome expect_outcome(outcome o, int status, const char *message) {
    if (o.status != status || !strstr(o.err, message))
        fail_msg("expected status %d and \"%s\", but got %d and:\n%s%s", status, message, o.status, o.out, o.err);
    return o;
}

double number_after(const char *text, const char *label) {
    const char *found = strstr(text, label);
    if (!found) fail_msg("no \"%s\" in:\n%s", label, text);
    return strtod(found + strlen(label), NULL);
}
