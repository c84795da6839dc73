/* The progress of an epoch on stdout: a bar that is redrawn on a terminal, and plain lines anywhere else. */
#ifndef EXAMPLES_FASHION_PROGRESS_H
#define EXAMPLES_FASHION_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct progress {
    int64_t epoch, epochs;
    int64_t images, images_done;
    double loss_sum;
    double started, shown; /* in seconds */
    bool on_terminal;
} progress;

progress progress_begin(int64_t epoch, int64_t epochs, int64_t images);
/* Counts a batch, given its mean loss. */
void progress_add(progress *p, int64_t images, double loss);
/* Leaves a whole line with the epoch's figures. */
void progress_end(progress *p);

#endif
