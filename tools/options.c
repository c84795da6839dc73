/* The command line, and messages about it. */
#include "tool.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char help[] =
    "usage: tarry COMMAND [ARGUMENT...]\n"
    "\n"
    "  info                       the backends, the CPU's features and the kernel cache\n"
    "  inspect FILE               a saved function's signature, tensors, kernels and memory\n"
    "    --dot                    draw its fused kernels for Graphviz instead\n"
    "  run FILE [INPUT.npy...]    call it, and print its outputs\n"
    "    -o, --output OUT.npy     write the next output there instead; once for each output\n"
    "    --repeat N               call it N times\n"
    "    --profile                print each kernel's time, GFLOP/s and GB/s to stderr\n"
    "    --trace OUT.json         write those times as a Chrome trace, for Perfetto\n"
    "    --save FILE              save the function afterwards, with what the calls wrote\n"
    "  export FILE --output NAME  write NAME.o and NAME.h, which need only libc and libm\n"
    "    --cpu CPU                x86-64, x86-64-v2, x86-64-v3, x86-64-v4 or aarch64, rather than this one\n"
    "    --separate-weights       put the weights in NAME.weights\n"
    "  cache clear                remove the compiled kernels from the cache\n"
    "  --help, --version\n"
    "\n"
    "inspect, run and export take --weights FILE, a safetensors file with captured tensors by name.\n"
    "BACKEND chooses the backend. The exit status is 0, 1 for a failure, or 2 for a mistake in the arguments.\n";

static const struct option flags[] = {
    {"dot", no_argument, NULL, 'd'},
    {"output", required_argument, NULL, 'o'},
    {"repeat", required_argument, NULL, 'r'},
    {"profile", no_argument, NULL, 'p'},
    {"trace", required_argument, NULL, 't'},
    {"save", required_argument, NULL, 's'},
    {"cpu", required_argument, NULL, 'c'},
    {"separate-weights", no_argument, NULL, 'x'},
    {"weights", required_argument, NULL, 'w'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

void options_print_help(void) { fputs(help, stdout); }

__attribute__((format(printf, 1, 0))) static void complain(const char *format, va_list arguments, const char *ending) {
    fputs("tarry: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs(ending, stderr);
}

int misuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    complain(format, arguments, "\nTry 'tarry --help' for the usage.\n");
    va_end(arguments);
    return EXIT_USAGE;
}

int failure(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    complain(format, arguments, "\n");
    va_end(arguments);
    return EXIT_FAILURE;
}

const char *last_cause(void) {
    const char *message = ty_last_error(), *rest = message + strspn(message, "abcdefghijklmnopqrstuvwxyz_");
    return strncmp(rest, ": ", 2) == 0 ? rest + 2 : message;
}

int exit_status(ty_status status) { return status == TY_OK ? EXIT_SUCCESS : failure("%s", last_cause()); }

static long count_argument(void) {
    char *end;
    errno = 0;
    long count = strtol(optarg, &end, 10);
    if (*end || errno || count < 1) exit(misuse("--repeat takes a whole number of at least 1, not '%s'", optarg));
    return count;
}

static void take(options *o, int flag) {
    switch (flag) {
    case 'd': o->dot = true; break;
    case 'o': o->outputs[o->output_count++] = optarg; break;
    case 'r': o->repeat = count_argument(); break;
    case 'p': o->profile = true; break;
    case 't': o->trace = optarg; break;
    case 's': o->save = optarg; break;
    case 'c': o->cpu = optarg; break;
    case 'x': o->separate_weights = true; break;
    default: o->weights = optarg; break;
    }
}

static const char *name_of(int flag) {
    const struct option *known = flags;
    while (known->val != flag) known++;
    return known->name;
}

options options_parse(const command *c, int argc, char **argv) {
    static options o = {.repeat = 1}; /* its memory stays reachable at an exit from here */
    o.outputs = (const char **)calloc((size_t)argc, sizeof(char *));
    if (!o.outputs) exit(failure("out of memory"));
    for (int flag; (flag = getopt_long(argc, argv, ":ho:", flags, NULL)) != -1;) {
        if (flag == 'h') {
            options_print_help();
            exit(EXIT_SUCCESS);
        }
        if (flag == ':') exit(misuse("%s needs a value", argv[optind - 1]));
        if (flag == '?' && strncmp(argv[optind - 1], "--", 2) != 0) exit(misuse("unknown option '-%c'", optopt));
        if (flag == '?') exit(misuse("unknown option '%s'", argv[optind - 1]));
        if (!strchr(c->flags, flag)) exit(misuse("%s does not take --%s", c->name, name_of(flag)));
        take(&o, flag);
    }
    o.operands = argv + optind;
    o.operand_count = (size_t)(argc - optind);
    if (c->first_operand && o.operand_count == 0) exit(misuse("%s needs %s", c->name, c->first_operand));
    if (o.operand_count > c->max_operands) exit(misuse("unexpected argument '%s'", o.operands[c->max_operands]));
    return o;
}
