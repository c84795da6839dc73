/* What the libFuzzer targets share. Each takes a whole file as its input, so a finding is a file that anyone can open.
 * Besides crashes and leaks, a target stops at a refusal of the wrong kind. */
#ifndef TARRY_TESTS_FUZZ_FUZZ_H
#define TARRY_TESTS_FUZZ_FUZZ_H

#include <tarry/tarry.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The path of a file in memory with these bytes, until the next call. */
const char *fuzz_file(const uint8_t *data, size_t size);
/* Aborts with the library's last message unless the condition holds. */
void fuzz_require(bool condition);
/* Reads every element of a tensor that a reader has accepted. */
void fuzz_read(ty_tensor *t);

#endif
