/* What the fragments of C in the docs take for granted. They are compiled after this, and never linked. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tarry/tarry.h>

extern int argc, steps;
extern char **argv;
extern ty_status status;
extern ty_tensor *x, *q, *k, *target, *images, *labels, *logits, *rows;
extern ty_tensor *matrices[], *biases[];
extern size_t matrix_count, bias_count;
extern ty_module *model;
extern ty_optimizer *optimizer;
extern ty_adam_options options;

ty_tensor *next_images(void);
ty_tensor *next_labels(void);
double schedule(int step);
