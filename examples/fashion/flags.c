#include "flags.h"

#include "fashion.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2 };

static const char meanings[] = "  --data DIR  the folder of the four IDX files (" FASHION_FOLDER ")\n"
                               "  --conv      train a convolutional network, not a 784-256-10 perceptron\n"
                               "  --epochs N  passes over the training set (5, or 3 with --conv)\n"
                               "  --steps N   stop after N batches, and print the loss of each\n"
                               "  --seed N    for the first weights and the order of the images (0)\n"
                               "  --save FILE save the trained network as a function, for the tarry command\n";

static _Noreturn void exit_with_usage(FILE *stream, int status) {
    fprintf(stream, "usage: %s [--data DIR] [--conv] [--epochs N] [--steps N] [--seed N] [--save FILE]\n%s",
            program_invocation_short_name, meanings);
    exit(status);
}

static int64_t number_argument(const char *flag, int64_t least) {
    char *end;
    errno = 0;
    int64_t value = strtoll(optarg, &end, 10);
    if (end != optarg && *end == '\0' && errno == 0 && value >= least) return value;
    fprintf(stderr, "%s takes a whole number of at least %" PRId64 ", not \"%s\"\n", flag, least, optarg);
    exit(EXIT_USAGE);
}

flags flags_parse(int argc, char **argv) {
    static const struct option known[] = {
        {"data", required_argument, NULL, 'd'},   {"conv", no_argument, NULL, 'c'},
        {"epochs", required_argument, NULL, 'e'}, {"steps", required_argument, NULL, 'n'},
        {"seed", required_argument, NULL, 's'},   {"save", required_argument, NULL, 'o'},
        {"help", no_argument, NULL, 'h'},         {NULL, 0, NULL, 0},
    };
    flags f = {.folder = FASHION_FOLDER};
    for (int flag; (flag = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (flag) {
        case 'd': f.folder = optarg; break;
        case 'c': f.convolutional = true; break;
        case 'e': f.epochs = number_argument("--epochs", 1); break;
        case 'n': f.steps = number_argument("--steps", 1); break;
        case 's': f.seed = number_argument("--seed", 0); break;
        case 'o': f.save = optarg; break;
        case 'h': exit_with_usage(stdout, EXIT_SUCCESS);
        default: exit_with_usage(stderr, EXIT_USAGE);
        }
    }
    if (optind < argc) {
        fprintf(stderr, "unexpected argument \"%s\"\n", argv[optind]);
        exit_with_usage(stderr, EXIT_USAGE);
    }
    if (f.epochs == 0) f.epochs = f.convolutional ? 3 : 5;
    return f;
}
