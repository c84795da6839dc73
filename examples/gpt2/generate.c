/* `gpt2 generate` and `gpt2 tokenize`. Their result goes to stdout, and all else to stderr. */
#include "commands.h"
#include "folder.h"
#include "options.h"
#include "sampler.h"
#include "support.h"

#include <stdlib.h>
#include <string.h>

typedef struct request {
    const char *model, *prompt, *logits;
    int64_t tokens;
    sampling sampling;
} request;

static request parse_request(int argc, char **argv) {
    request r = {.prompt = "", .tokens = 100, .sampling = {.temperature = 1.0, .top_k = 50}};
    option options[] = {
        {"model", "DIR", "a Hugging Face folder, or one that `gpt2 train` saved", .text = &r.model},
        {"prompt", "TEXT", "the text to continue", .text = &r.prompt},
        {"tokens", "N", "the most tokens to add", .integer = &r.tokens, .high = 1e9},
        {"temperature", "T", "0 always takes the likeliest token", .real = &r.sampling.temperature, .high = 1e6},
        {"top-k", "K", "draw among the K likeliest tokens; 0 for all", .integer = &r.sampling.top_k, .high = 1e9},
        {"seed", "N", "the same seed gives the same text", .integer = &r.sampling.seed, .high = (double)INT64_MAX},
        {"ignore-end", NULL, "go on when the model ends the text", .flag = &r.sampling.ignore_end},
        {"logits", "FILE", "save the logits that each token was drawn from, as .npy", .text = &r.logits},
    };
    options_parse(&(command){"generate", "--model DIR [OPTIONS]", options, COUNT_OF(options)}, argc, argv);
    if (!r.model) fail_usage("generate needs --model DIR; scripts/fetch-gpt2 downloads one");
    return r;
}

static void print_report(const sample_report *report, const request *r, size_t prompt_tokens, int64_t context) {
    if (report->ended)
        fputs("gpt2: the model ended the text; --ignore-end goes on\n", stderr);
    else if (report->count < r->tokens && (int64_t)prompt_tokens + report->count == context)
        fprintf(stderr,
                "gpt2: stopped after %lld of %lld tokens, at the model's context limit of %lld with the prompt\n",
                (long long)report->count, (long long)r->tokens, (long long)context);
    if (report->count == 0) return;
    fprintf(stderr, "prompt of %zu tokens in %.2f s; %lld new", prompt_tokens, report->prompt_seconds,
            (long long)report->count);
    if (report->count > 1) fprintf(stderr, " at %.1f tokens/s", (double)(report->count - 1) / report->later_seconds);
    fprintf(stderr, "; %lld kernels compiled\n", (long long)ty_stat(TY_STAT_KERNELS_COMPILED));
}

int generate_command(int argc, char **argv) {
    request r = parse_request(argc, argv);
    tokenizer *t = tokenizer_load(r.model);
    gpt2 model = gpt2_new(folder_read_config(r.model, t));
    sampler *s = sampler_new(&model, t, r.sampling);
    tokens prompt = sampler_encode_prompt(s, r.prompt);
    folder_load_weights(r.model, &model);

    ty_scope scope = ty_scope_open();
    ty_tensor *logits = r.logits ? ty_growable(TY_DIMS(1, model.config.vocabulary), 0, TY_F32, NULL) : NULL;
    fputs(r.prompt, stdout);
    fflush(stdout);
    sample_report report = sampler_run(s, prompt, r.tokens, stdout, logits);
    putchar('\n');
    fflush(stdout);
    print_report(&report, &r, prompt.count, model.config.context);
    if (logits) check(ty_npy_save(logits, r.logits));
    ty_scope_close(scope);

    free(prompt.at);
    sampler_free(s);
    gpt2_free(&model);
    tokenizer_free(t);
    return 0;
}

int tokenize_command(int argc, char **argv) {
    const char *model = NULL;
    const char *text = NULL;
    const char *data = NULL;
    option options[] = {
        {"model", "DIR", "the folder with the tokenizer", .text = &model},
        {"text", "TEXT", "the text, as `gpt2 generate` reads a prompt", .text = &text},
        {"data", "FILE", "or a text file, as `gpt2 train` reads it", .text = &data},
    };
    options_parse(&(command){"tokenize", "--model DIR (--text TEXT | --data FILE)", options, COUNT_OF(options)}, argc,
                  argv);
    if (!model || !text == !data) fail_usage("tokenize needs --model DIR, and either --text TEXT or --data FILE");

    size_t length = text ? strlen(text) : 0;
    char *contents = data ? read_text(data, &length) : NULL;
    tokenizer *t = tokenizer_load(model);
    tokens encoded = tokenizer_encode(t, text ? text : contents, length);
    for (size_t i = 0; i < encoded.count; i++) printf("%s%d", i ? " " : "", encoded.at[i]);
    putchar('\n');
    free(encoded.at);
    free(contents);
    tokenizer_free(t);
    return 0;
}
