/* The command line of the classifiers. */
#ifndef EXAMPLES_FASHION_FLAGS_H
#define EXAMPLES_FASHION_FLAGS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct flags {
    const char *folder;
    const char *save; /* NULL, or where the trained network goes */
    bool convolutional;
    int64_t epochs, seed;
    int64_t steps; /* 0 for no limit */
} flags;

/* Exits after --help, or after a message about a flag that makes no sense. */
flags flags_parse(int argc, char **argv);

#endif
