/* A child's output goes to files rather than pipes, so it never waits for a reader. */
#include "process.h"

#include "runner.h"
#include "scratch.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define HANG_SECONDS 120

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

pid_t process_fork(bool (*work)(void)) {
    static const int caught_by_cmocka[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    const char *out = scratch_text("out", ""), *err = scratch_text("err", "");
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child > 0) return child;
    for (size_t i = 0; i < LENGTH_OF(caught_by_cmocka); i++) signal(caught_by_cmocka[i], SIG_DFL);
    dup2(open(out, O_WRONLY | O_APPEND), STDOUT_FILENO);
    dup2(open(err, O_WRONLY | O_APPEND), STDERR_FILENO);
    alarm(HANG_SECONDS);
    bool passed = work();
    fflush(stdout);
    _exit(passed ? EXIT_SUCCESS : EXIT_FAILURE);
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
