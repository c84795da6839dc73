/* What the classifiers do around their training step: load the data, go through it in shuffled batches, and report. */
#ifndef EXAMPLES_FASHION_TRAINER_H
#define EXAMPLES_FASHION_TRAINER_H

#include "fashion.h"
#include "flags.h"

typedef struct trainer {
    flags flags;
    bool quiet; /* print only failures, and leave the test set alone */
    fashion_set data, test;
    ty_module *network;
    ty_optimizer *optimizer;
    int64_t steps_taken;
} trainer;

/* Given the flags, loads the data into the current scope and makes the network and its Adam. Like trainer_run, it says
 * on stderr why it failed. */
bool trainer_begin(trainer *t);
/* Compiles `step`, which takes the numbers of a batch's images and gives their mean loss, and calls it on every batch.
 * The last line that it prints is the accuracy on the test set. */
bool trainer_run(trainer *t, ty_body step, void *user);
void trainer_end(trainer *t);

/* Whether the status is TY_OK. If not, it prints the library's message. */
bool succeeded(ty_status status);

#endif
