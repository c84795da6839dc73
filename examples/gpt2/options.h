/* Command lines, described by a table. */
#ifndef GPT2_OPTIONS_H
#define GPT2_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One of the four pointers is set, to a variable that holds the default. */
typedef struct option_row {
    const char *name;        /* without the dashes */
    const char *placeholder; /* NULL for a flag */
    const char *help;
    bool *flag;
    const char **text;
    int64_t *integer;
    double *real;
    double low, high; /* the range of a number; a default outside it is not shown */
    bool given;
} option;

enum { OPTIONS_MAX = 64 };

typedef struct command {
    const char *name, *synopsis;
    option *options;
    size_t count;
} command;

/* Reads "--name value" and "--name=value" from argv[1] on. It ends the program after --help or a mistake. */
void options_parse(const command *c, int argc, char **argv);
/* Sets an option that takes a value, as the command line would. */
void option_set(option *o, const char *value);

/* A value as text that option_set reads back exactly; NULL for a flag or for text that is not set. */
typedef struct option_text {
    char digits[32];
} option_text;
const char *option_format(const option *o, option_text *room);

#endif
