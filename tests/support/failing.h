/* An allocator that fails on demand. A program that uses any of this has it from the start. */
#ifndef TARRY_TESTS_FAILING_H
#define TARRY_TESTS_FAILING_H

#include <tarry/tarry.h>

#define NEVER INT64_MAX

/* The allocations that are still to succeed. It is negative once one has failed. */
extern _Atomic int64_t until_failure;
/* Whether all those after the first failure fail too. */
extern bool failure_lasts;

/* Counts one allocation. */
bool must_fail(void);

extern const ty_allocator failing_allocator;
extern ty_status failing_installed;

/* Empties the library's caches first. */
int64_t blocks_in_use(void);

#endif
