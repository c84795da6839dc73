/* Versions of tensors, which tell kept.c how long what was made from them stays valid. */
#ifndef TARRY_RUNTIME_VERSION_H
#define TARRY_RUNTIME_VERSION_H

#include <stdint.h>

/* Stands for one content of one tensor, in the whole process. NO_VERSION is for contents that may change unseen. */
typedef uint64_t value_version;
#define NO_VERSION 0

value_version version_new(void);
/* The tensor has changed or died: drops the items that were made from this version. */
void version_end(value_version v);

#endif
