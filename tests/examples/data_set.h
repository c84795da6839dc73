/* A tiny stand-in for Fashion-MNIST. */
#ifndef TARRY_TESTS_EXAMPLES_DATA_SET_H
#define TARRY_TESTS_EXAMPLES_DATA_SET_H

#include <stddef.h>

/* The classifiers' second batch then has two images, fewer than three ranks. */
enum { IMAGES = 130 };

/* A gzipped IDX file of that many labels, for rank 1, or images, for rank 3. */
void write_idx(const char *path, int rank, const unsigned char *elements, size_t count);
/* A scratch folder of the four files. The images are faint noise, with a bright band whose height gives the class. */
const char *data_set(const char *name);

#endif
