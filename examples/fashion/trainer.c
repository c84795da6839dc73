#include "trainer.h"

#include "progress.h"

#include <inttypes.h>
#include <stdio.h>

enum { BATCH = 128 };

bool succeeded(ty_status status) {
    if (status != TY_OK) fprintf(stderr, "%s\n", ty_last_error());
    return status == TY_OK;
}

bool trainer_begin(trainer *t) {
    if (!fashion_load(t->flags.folder, "train", &t->data)) return false;
    if (!t->quiet && !fashion_load(t->flags.folder, "t10k", &t->test)) return false;
    if (!succeeded(ty_manual_seed((uint64_t)t->flags.seed))) return false;
    t->network = fashion_network(t->flags.convolutional);
    t->optimizer = t->network ? ty_adam_new(t->network, NULL) : NULL;
    return succeeded(t->optimizer ? TY_OK : ty_last_status());
}

void trainer_end(trainer *t) {
    ty_optimizer_free(t->optimizer);
    ty_module_free(t->network);
}

static ty_status train_batch(ty_function *step, ty_tensor *order, int64_t first, int64_t count, double *loss) {
    ty_scope scope = ty_scope_open();
    ty_tensor *batch = ty_narrow(order, 0, first, count), *result;
    ty_status status = ty_call(step, &batch, 1, &result, 1);
    if (status == TY_OK) status = ty_item(result, loss);
    ty_scope_close(scope);
    return status;
}

static bool steps_remain(const trainer *t) { return t->flags.steps == 0 || t->steps_taken < t->flags.steps; }

static ty_status train_epoch(trainer *t, ty_function *step, int64_t epoch) {
    ty_scope scope = ty_scope_open();
    ty_tensor *order = ty_randperm(t->data.count, TY_I64, NULL);
    ty_status status = ty_eval(&order, 1);
    progress bar = progress_begin(epoch, t->flags.epochs, t->data.count);
    for (int64_t first = 0; status == TY_OK && first < t->data.count && steps_remain(t); first += BATCH) {
        int64_t count = t->data.count - first < BATCH ? t->data.count - first : BATCH;
        double loss = 0;
        status = train_batch(step, order, first, count, &loss);
        t->steps_taken++;
        if (status != TY_OK || t->quiet) continue;
        if (t->flags.steps > 0) {
            printf("step %" PRId64 " loss %.6f\n", t->steps_taken, loss);
        } else {
            progress_add(&bar, count, loss);
        }
    }
    progress_end(&bar);
    ty_scope_close(scope);
    return status;
}

bool trainer_run(trainer *t, ty_body step, void *user) {
    if (!t->quiet)
        printf("training a %s on %" PRId64 " images with the %s backend\n",
               t->flags.convolutional ? "convolutional network" : "perceptron", t->data.count,
               ty_backend_name(ty_backend_of(t->data.images)));
    ty_function *compiled = ty_compile(step, user, 1, 1, NULL);
    ty_status status = compiled ? TY_OK : ty_last_status();
    for (int64_t epoch = 1; status == TY_OK && epoch <= t->flags.epochs && steps_remain(t); epoch++)
        status = train_epoch(t, compiled, epoch);
    ty_function_free(compiled);
    if (status != TY_OK || t->quiet) return succeeded(status);

    double accuracy = 0;
    if (!succeeded(fashion_accuracy(t->network, &t->test, &accuracy))) return false;
    printf("test accuracy %.4f\n", accuracy);
    return !t->flags.save || succeeded(fashion_save(t->network, t->flags.save));
}
