/* Trains a classifier on Fashion-MNIST, with Adam on shuffled batches of 128, and reports its accuracy on the test set.
 * fashion/fashion.c has the networks, and fashion/trainer.c the loop that calls the step. */
#include "fashion/trainer.h"

#include <stdlib.h>

/* One step on the images whose numbers are in[0], giving the loss. It is traced once for each size of batch: after
 * that, the forward pass, the backward pass and the update are replayed as one plan. */
static ty_status step(ty_tensor *const *in, ty_tensor **out, void *user) {
    trainer *t = user;
    ty_tensor *pixels = fashion_pixels(ty_index_select(t->data.images, 0, in[0]));
    ty_tensor *labels = ty_index_select(t->data.labels, 0, in[0]);
    out[0] = ty_cross_entropy(ty_forward(t->network, pixels), labels, NULL);
    ty_status status = ty_backward(out[0]);
    return status == TY_OK ? ty_optimizer_step(t->optimizer) : status;
}

int main(int argc, char **argv) {
    trainer t = {.flags = flags_parse(argc, argv)};
    ty_scope scope = ty_scope_open();
    bool trained = trainer_begin(&t) && trainer_run(&t, step, &t);
    trainer_end(&t);
    ty_scope_close(scope);
    return trained ? EXIT_SUCCESS : EXIT_FAILURE;
}
