/* The tarry command. Each subcommand returns the exit status, and has said on stderr why it is not 0. */
#ifndef TARRY_TOOLS_TOOL_H
#define TARRY_TOOLS_TOOL_H

#include <stdlib.h>
#include <tarry/tarry.h>

enum { EXIT_USAGE = 2 };

typedef struct options {
    char **operands; /* what follows the subcommand */
    size_t operand_count;
    const char **outputs;
    size_t output_count;
    const char *weights, *cpu, *trace, *save;
    long repeat;
    bool dot, profile, separate_weights;
} options;

typedef struct command {
    const char *name;
    const char *flags;         /* the letters of the options that it takes; see options.c */
    const char *first_operand; /* in words; NULL if it needs none */
    size_t max_operands;
    int (*run)(const options *o);
} command;

/* Reads the arguments after the subcommand's name, which is argv[0]. Exits on a mistake, and after --help. */
options options_parse(const command *c, int argc, char **argv);
void options_print_help(void);
/* These print the message, and give EXIT_USAGE and EXIT_FAILURE. */
int misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
int failure(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The library's last message, without the name of the C function. */
const char *last_cause(void);
/* EXIT_SUCCESS for TY_OK; otherwise a failure with the library's message. */
int exit_status(ty_status status);

/* The saved function that is the first operand; or NULL. */
ty_function *load_operand(const options *o);

int command_info(const options *o);
int command_inspect(const options *o);
int command_run(const options *o);
int command_export(const options *o);
int command_cache(const options *o);

#endif
