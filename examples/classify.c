/* Trains a classifier on Fashion-MNIST, with Adam on shuffled batches, and reports its accuracy on the test set. */
#include "fashion/fashion.h"
#include "fashion/progress.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 128, EXIT_USAGE = 2 };

static const char usage[] = "usage: classify [--data DIR] [--conv] [--epochs N] [--steps N] [--seed N]\n"
                            "  --data DIR  the folder of the four IDX files (" FASHION_FOLDER ")\n"
                            "  --conv      train a convolutional network, not a 784-256-10 perceptron\n"
                            "  --epochs N  passes over the training set (5, or 3 with --conv)\n"
                            "  --steps N   stop after N batches, and print the loss of each\n"
                            "  --seed N    for the first weights and the order of the images (0)\n";

typedef struct settings {
    const char *folder;
    bool convolutional;
    int64_t epochs, steps, seed;
} settings;

typedef struct trainer {
    fashion_set data;
    ty_module *network;
    ty_optimizer *optimizer;
    ty_function *step;
    int64_t steps_taken;
} trainer;

/* One step on the images whose numbers are in[0], giving the loss. It is traced once for each size of batch. */
static ty_status step_body(ty_tensor *const *in, ty_tensor **out, void *user) {
    trainer *t = user;
    ty_tensor *pixels = fashion_pixels(ty_index_select(t->data.images, 0, in[0]));
    ty_tensor *labels = ty_index_select(t->data.labels, 0, in[0]);
    out[0] = ty_cross_entropy(ty_forward(t->network, pixels), labels, NULL);
    ty_status status = ty_backward(out[0]);
    return status == TY_OK ? ty_optimizer_step(t->optimizer) : status;
}

static ty_status train_batch(trainer *t, ty_tensor *order, int64_t first, int64_t count, double *loss) {
    ty_scope scope = ty_scope_open();
    ty_tensor *batch = ty_narrow(order, 0, first, count), *result;
    ty_status status = ty_call(t->step, &batch, 1, &result, 1);
    if (status == TY_OK) status = ty_item(result, loss);
    ty_scope_close(scope);
    return status;
}

static bool steps_remain(const trainer *t, const settings *s) { return s->steps == 0 || t->steps_taken < s->steps; }

static ty_status train_epoch(trainer *t, const settings *s, int64_t epoch) {
    ty_scope scope = ty_scope_open();
    ty_tensor *order = ty_randperm(t->data.count, TY_I64, NULL);
    ty_status status = ty_eval(&order, 1);
    progress bar = progress_begin(epoch, s->epochs, t->data.count);
    for (int64_t first = 0; status == TY_OK && first < t->data.count && steps_remain(t, s); first += BATCH) {
        int64_t count = t->data.count - first < BATCH ? t->data.count - first : BATCH;
        double loss = 0;
        status = train_batch(t, order, first, count, &loss);
        if (status != TY_OK) break;
        t->steps_taken++;
        if (s->steps > 0) {
            printf("step %" PRId64 " loss %.6f\n", t->steps_taken, loss);
        } else {
            progress_add(&bar, count, loss);
        }
    }
    progress_end(&bar);
    ty_scope_close(scope);
    return status;
}

static ty_status train(trainer *t, const settings *s) {
    ty_status status = ty_manual_seed((uint64_t)s->seed);
    if (status != TY_OK) return status;
    t->network = fashion_network(s->convolutional);
    t->optimizer = t->network ? ty_adam_new(t->network, NULL) : NULL;
    t->step = t->optimizer ? ty_compile(step_body, t, 1, 1, NULL) : NULL;
    if (!t->step) return ty_last_status();

    printf("training a %s on %" PRId64 " images with the %s backend\n",
           s->convolutional ? "convolutional network" : "perceptron", t->data.count,
           ty_backend_name(ty_backend_of(t->data.images)));
    for (int64_t epoch = 1; status == TY_OK && epoch <= s->epochs && steps_remain(t, s); epoch++)
        status = train_epoch(t, s, epoch);
    return status;
}

static bool run(const settings *s) {
    trainer t = {0};
    fashion_set test;
    if (!fashion_load(s->folder, "train", &t.data) || !fashion_load(s->folder, "t10k", &test)) return false;
    double accuracy = 0;
    bool succeeded = train(&t, s) == TY_OK && fashion_accuracy(t.network, &test, &accuracy) == TY_OK;
    if (succeeded) {
        printf("test accuracy %.4f\n", accuracy);
    } else {
        fprintf(stderr, "%s\n", ty_last_error());
    }
    ty_function_free(t.step);
    ty_optimizer_free(t.optimizer);
    ty_module_free(t.network);
    return succeeded;
}

static int64_t number_argument(const char *flag, int64_t least) {
    char *end;
    errno = 0;
    int64_t value = strtoll(optarg, &end, 10);
    if (end != optarg && *end == '\0' && errno == 0 && value >= least) return value;
    fprintf(stderr, "%s takes a whole number of at least %" PRId64 ", not \"%s\"\n", flag, least, optarg);
    exit(EXIT_USAGE);
}

static settings parse_arguments(int argc, char **argv) {
    static const struct option flags[] = {
        {"data", required_argument, NULL, 'd'},
        {"conv", no_argument, NULL, 'c'},
        {"epochs", required_argument, NULL, 'e'},
        {"steps", required_argument, NULL, 'n'},
        {"seed", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    settings s = {.folder = FASHION_FOLDER};
    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
        switch (flag) {
        case 'd': s.folder = optarg; break;
        case 'c': s.convolutional = true; break;
        case 'e': s.epochs = number_argument("--epochs", 1); break;
        case 'n': s.steps = number_argument("--steps", 1); break;
        case 's': s.seed = number_argument("--seed", 0); break;
        case 'h': fputs(usage, stdout); exit(EXIT_SUCCESS);
        default: fputs(usage, stderr); exit(EXIT_USAGE);
        }
    }
    if (optind < argc) {
        fprintf(stderr, "unexpected argument \"%s\"\n%s", argv[optind], usage);
        exit(EXIT_USAGE);
    }
    if (s.epochs == 0) s.epochs = s.convolutional ? 3 : 5;
    return s;
}

int main(int argc, char **argv) {
    settings s = parse_arguments(argc, argv);
    ty_scope scope = ty_scope_open();
    bool succeeded = run(&s);
    ty_scope_close(scope);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
