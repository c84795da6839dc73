/* The IDX files of MNIST and its kin. */
#ifndef EXAMPLES_FASHION_IDX_H
#define EXAMPLES_FASHION_IDX_H

#include <tarry/tarry.h>

/* A u8 tensor of the given rank from a file that is gzipped or plain; or NULL, after a message on stderr. */
ty_tensor *idx_read(const char *path, int rank);

#endif
