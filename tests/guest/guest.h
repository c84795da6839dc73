/* Work that makes no assertions, so that threads and the children of a fork can do it. */
#ifndef TARRY_TESTS_GUEST_H
#define TARRY_TESTS_GUEST_H

#include "process.h"
#include "scratch.h"
#include "support.h"

/* Whether the status is TY_OK. If not, this prints the error. */
bool succeeded(ty_status status);
/* Whether a product that is large enough to share out comes out right. Each `form` has a kernel of its own. */
bool computes_rightly(int form);
/* The child's work passed, and nothing was printed to stderr. */
void expect_passed(pid_t child);
/* The paths that match a shell pattern in the scratch folder, until the next call; and their number. */
char **files_matching(const char *pattern, size_t *count);

#endif
