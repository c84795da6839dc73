/* GPT-2, sampled and trained through Tarry's public API alone. model.c is the place to start reading. */
#include "commands.h"
#include "support.h"

#include <string.h>

static const struct {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"generate", "continue a prompt", generate_command},
    {"train", "train on a text file, from a model or from scratch", train_command},
    {"tokenize", "print the tokens of a text", tokenize_command},
};

static void print_usage(FILE *stream) {
    fputs("usage: gpt2 COMMAND [OPTIONS]\n\n", stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-10s%s\n", commands[i].name, commands[i].summary);
    fputs("\n`gpt2 COMMAND --help` lists a command's options, and scripts/fetch-gpt2 downloads a model.\n", stream);
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) != 0) continue;
        int status = commands[i].run(argc - 1, argv + 1);
        if (status == 0 && (fflush(stdout) != 0 || ferror(stdout))) fail("could not write all of the output");
        return status;
    }
    bool asked = strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0;
    if (argc > 1 && !asked) fprintf(stderr, "gpt2: there is no command \"%s\"\n", name);
    print_usage(asked ? stdout : stderr);
    return asked ? 0 : 2;
}
