/* Running a program as a user would, one at a time. */
#ifndef TARRY_TESTS_PROCESS_H
#define TARRY_TESTS_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

typedef struct outcome {
    int status; /* -1 if a signal ended it */
    const char *out, *err;
} outcome;

/* The arguments begin with the program's path and end with NULL. It prints to scratch("out") and scratch("err"). */
pid_t process_start(const char *const *arguments);
/* Calls `work` in a copy of this process, whose status is then 0 if it returned true. `work` cannot use cmocka's
 * assertions, and is killed if it hangs. */
pid_t process_fork(bool (*work)(void));
/* Returns once the program has printed the text to stdout, and fails if it ends without. */
void process_await_output(pid_t child, const char *text);
outcome process_wait(pid_t child);
/* The program ended with the status, and has the message in its stderr. Returns the outcome. */
outcome expect_outcome(outcome o, int status, const char *message);
/* The number that follows the first mention of the label. */
double number_after(const char *text, const char *label);

#endif
