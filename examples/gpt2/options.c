/* A value is taken whole or refused. The program never sets a locale, so numbers always have a decimal point. */
#include "options.h"

#include "support.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

static bool in_range(const option *o, double value) { return value >= o->low && value <= o->high; }

static _Noreturn void print_help(const command *c) {
    printf("usage: gpt2 %s %s\n\n", c->name, c->synopsis);
    for (size_t i = 0; i < c->count; i++) {
        const option *o = &c->options[i];
        printf("  --%s %-*s %s", o->name, 18 - (int)strlen(o->name), o->placeholder ? o->placeholder : "", o->help);
        if (o->integer && in_range(o, (double)*o->integer)) printf(" (%lld)", (long long)*o->integer);
        if (o->real && in_range(o, *o->real)) printf(" (%g)", *o->real);
        putchar('\n');
    }
    exit(0);
}

void option_set(option *o, const char *value) {
    o->given = true;
    if (o->text) {
        *o->text = value;
        return;
    }
    char *end;
    errno = 0;
    if (o->integer)
        *o->integer = strtoll(value, &end, 10);
    else
        *o->real = strtod(value, &end);
    if (errno != 0 || end == value || *end || !in_range(o, o->integer ? (double)*o->integer : *o->real))
        fail_usage("--%s is \"%s\", but must be a %snumber from %.10g to %.10g", o->name, value,
                   o->integer ? "whole " : "", o->low, o->high);
}

const char *option_format(const option *o, option_text *room) {
    if (o->integer)
        snprintf(room->digits, sizeof room->digits, "%lld", (long long)*o->integer);
    else if (o->real)
        snprintf(room->digits, sizeof room->digits, "%.17g", *o->real);
    else
        return o->text ? *o->text : NULL;
    return room->digits;
}

/* getopt_long gives FIRST_OPTION + i for option i, which no letter can be. */
enum { FIRST_OPTION = 256 };

static _Noreturn void refuse(const command *c, const char *argument) {
    fail_usage("%s is no option of `gpt2 %s`; --help lists them", argument, c->name);
}

static void take(option *o) {
    if (o->flag)
        *o->flag = true;
    else
        option_set(o, optarg);
}

void options_parse(const command *c, int argc, char **argv) {
    struct option known[OPTIONS_MAX + 2] = {{"help", no_argument, NULL, 'h'}};
    if (c->count > OPTIONS_MAX) fail("`gpt2 %s` has more than %d options", c->name, OPTIONS_MAX);
    for (size_t i = 0; i < c->count; i++)
        known[i + 1] = (struct option){c->options[i].name, c->options[i].flag ? no_argument : required_argument, NULL,
                                       FIRST_OPTION + (int)i};
    for (int at = optind, found; (found = getopt_long(argc, argv, "+:h", known, NULL)) != -1; at = optind) {
        if (found == 'h') print_help(c);
        if (found >= FIRST_OPTION)
            take(&c->options[found - FIRST_OPTION]);
        else if (optopt >= FIRST_OPTION)
            fail_usage(found == ':' ? "--%s needs a value" : "--%s takes no value",
                       c->options[optopt - FIRST_OPTION].name);
        else
            refuse(c, argv[at]);
    }
    if (optind < argc) refuse(c, argv[optind]);
}
