/* classify.c across processes: mpirun -n 2 data_parallel
 *
 * The ranks have one seed, so they shuffle alike, and each takes its share of every batch. Whatever their number, they
 * take the steps that one process would. */
#include "fashion/trainer.h"
#include "launch.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct replica {
    trainer trainer;
    ty_group *ranks;
} replica;

static ty_status step(ty_tensor *const *in, ty_tensor **out, void *user) {
    replica *r = user;
    trainer *t = &r->trainer;
    int64_t batch = ty_numel(in[0]), rank = ty_group_rank(r->ranks), ranks = ty_group_size(r->ranks);
    ty_tensor *share = ty_slice(in[0], 0, batch * rank / ranks, batch * (rank + 1) / ranks, 1);
    ty_tensor *logits = ty_forward(t->network, fashion_pixels(ty_index_select(t->data.images, 0, share)));

    /* Shares may differ in size, so each is weighted for the average over ranks to be the mean over the batch. */
    ty_cross_entropy_options options = ty_cross_entropy_defaults();
    options.reduction = TY_REDUCE_SUM;
    ty_tensor *sum = ty_cross_entropy(logits, ty_index_select(t->data.labels, 0, share), &options);
    ty_tensor *loss = ty_mul(sum, ty_float((double)ranks / (double)batch));
    out[0] = ty_all_reduce(loss, TY_REDUCE_OP_AVG, r->ranks);
    ty_status status = ty_backward(loss);
    return status == TY_OK ? ty_optimizer_step(t->optimizer) : status;
}

int main(int argc, char **argv) {
    replica r = {.trainer.flags = flags_parse(argc, argv)};
    r.ranks = launch_join();
    if (!r.ranks) return launch_leave(NULL, EXIT_FAILURE);
    trainer *t = &r.trainer;
    t->quiet = ty_group_rank(r.ranks) != 0;
    if (!t->quiet) printf("ranks: %d, threads in each: %d\n", ty_group_size(r.ranks), ty_get_threads());

    ty_scope scope = ty_scope_open();
    bool trained =
        trainer_begin(t) && succeeded(ty_optimizer_distribute(t->optimizer, r.ranks, NULL)) && trainer_run(t, step, &r);
    trainer_end(t);
    ty_scope_close(scope);
    return launch_leave(r.ranks, trained ? EXIT_SUCCESS : EXIT_FAILURE);
}
