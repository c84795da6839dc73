/* A value is taken whole or refused. The program never sets a locale, so numbers always have a decimal point. */
#include "options.h"

#include "support.h"

#include <errno.h>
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

static option *find_option(const command *c, const char *argument) {
    size_t length = strcspn(argument, "=");
    for (size_t i = 0; i < c->count; i++) {
        const char *name = c->options[i].name;
        if (length == 2 + strlen(name) && strncmp(argument, "--", 2) == 0 &&
            strncmp(argument + 2, name, length - 2) == 0)
            return &c->options[i];
    }
    fail_usage("%s is no option of `gpt2 %s`; --help lists them", argument, c->name);
}

void options_parse(const command *c, int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) print_help(c);
        option *o = find_option(c, argv[i]);
        const char *equals = strchr(argv[i], '=');
        if (o->flag && equals) fail_usage("--%s takes no value", o->name);
        if (!o->flag && !equals && i + 1 == argc) fail_usage("--%s needs a value", o->name);
        if (o->flag)
            *o->flag = true;
        else
            option_set(o, equals ? equals + 1 : argv[++i]);
    }
}
