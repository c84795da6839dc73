/* One table of options serves the command line and the checkpoint's metadata. A number that starts as UNSET has a
 * default that depends on other settings. */
#include "recipe.h"

#include "support.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define UNSET (-1)

/* The options before this one are for one command only. */
enum { FIRST_KEPT = 10 };

static void describe_options(recipe *r) {
    const option options[] = {
        {"out", "DIR", "the folder for the model and its checkpoint", .text = &r->out},
        {"resume", NULL, "go on from the checkpoint in --out, with its settings", .flag = &r->resume},
        {"overwrite", NULL, "replace a model that is already in --out", .flag = &r->overwrite},
        {"stop-at", "STEP", "save and stop early, as Ctrl-C does", .integer = &r->stop_at, .low = 1, .high = 1e9},
        {"model", "DIR", "start from this model rather than from scratch", .text = &r->model},
        {"tokenizer", "DIR", "from scratch: use this folder's tokens rather than bytes", .text = &r->tokenizer},
        {"layers", "N", "from scratch: blocks", .integer = &r->layers, .low = 1, .high = GPT2_MAX_LAYERS},
        {"heads", "N", "from scratch: attention heads", .integer = &r->heads, .low = 1, .high = 1 << 16},
        {"width", "N", "from scratch: the size of an embedding", .integer = &r->width, .low = 1, .high = 1 << 16},
        {"context", "N", "from scratch: the most tokens seen", .integer = &r->context, .low = 2, .high = 1 << 24},

        {"data", "FILE", "the UTF-8 text to train on", .text = &r->data},
        {"steps", "N", "optimiser steps in all", .integer = &r->steps, .high = 1e9},
        {"batch", "N", "sequences at a time (16 from scratch, else 4)", .integer = &r->batch, .low = 1,
         .high = 1 << 16},
        {"accumulate", "N", "batches in a step", .integer = &r->accumulate, .low = 1, .high = 1 << 16},
        {"length", "N", "tokens in a sequence (the context from scratch, else up to 128)", .integer = &r->length,
         .low = 1, .high = 1 << 24},
        {"lr", "RATE", "the peak learning rate (0.002 from scratch, else 0.0001)", .real = &r->lr, .high = 1e6},
        {"final-lr", "RATE", "where its cosine decay ends (a tenth of the peak)", .real = &r->final_lr, .high = 1e6},
        {"warmup", "N", "steps up to the peak (a twentieth of all)", .integer = &r->warmup, .high = 1e9},
        {"weight-decay", "X", "AdamW's, on matrices only", .real = &r->weight_decay, .high = 1e6},
        {"clip", "NORM", "the limit on the gradients' norm; 0 for none", .real = &r->clip, .high = 1e9},
        {"dropout", "P", "on embeddings, attention and residuals", .real = &r->dropout, .high = 0.99},
        {"autocast", "DTYPE", "for products: f32, bf16, or f16 with loss scaling", .text = &r->autocast},
        {"memory-budget", "MIB", "for activations, some of which are then recomputed; 0 for none",
         .integer = &r->memory_budget, .high = 1e9},
        {"seed", "N", "for weights, batches, dropout and samples", .integer = &r->seed, .high = (double)INT64_MAX},
        {"validation", "SHARE", "the end of the text that is held back", .real = &r->validation, .high = 0.9},
        {"eval-every", "N", "steps between validating, sampling and saving", .integer = &r->eval_every, .low = 1,
         .high = 1e9},
        {"eval-batches", "N", "the most batches to validate on", .integer = &r->eval_batches, .low = 1, .high = 1e9},
        {"prompt", "TEXT", "what samples start from (a new line)", .text = &r->prompt},
        {"sample-tokens", "N", "the length of a sample; 0 for none", .integer = &r->sample_tokens, .high = 1e9},
        {"log-every", "N", "steps between lines, when not on a terminal", .integer = &r->log_every, .low = 1,
         .high = 1e9},
    };
    _Static_assert(sizeof options == sizeof r->options, "RECIPE_OPTIONS must count the options");
    memcpy(r->options, options, sizeof options);
}

static void read_checkpoint(recipe *r) {
    if (!folder_has(r->out, CHECKPOINT_FILE)) fail("cannot resume: %s has no %s", r->out, CHECKPOINT_FILE);
    r->checkpoint = need(ty_safetensors_open(path_in(r->out, CHECKPOINT_FILE).text, NULL));
    const char *step = ty_safetensors_metadata(r->checkpoint, "step");
    const char *fingerprint = ty_safetensors_metadata(r->checkpoint, "fingerprint");
    if (!step || !fingerprint) fail("cannot resume: the checkpoint in %s is not from `gpt2 train`", r->out);
    option_set(&(option){.name = "step", .integer = &r->step, .high = 1e9}, step);
    r->fingerprint = strtoull(fingerprint, NULL, 16);
    const char *loss_scale = ty_safetensors_metadata(r->checkpoint, "loss-scale");
    const char *good_steps = ty_safetensors_metadata(r->checkpoint, "good-steps");
    if (loss_scale) option_set(&(option){.name = "loss-scale", .real = &r->loss_scale, .high = FLT_MAX}, loss_scale);
    if (good_steps) option_set(&(option){.name = "good-steps", .integer = &r->good_steps, .high = 1e9}, good_steps);
    for (option *o = r->options + FIRST_KEPT; o < r->options + RECIPE_OPTIONS; o++) {
        const char *kept = ty_safetensors_metadata(r->checkpoint, o->name);
        if (kept && !o->given) option_set(o, kept);
    }
    if (r->steps < r->step)
        fail_usage("--steps is %" PRId64 ", but it counts all steps, and the checkpoint has taken %" PRId64, r->steps,
                   r->step);
}

void recipe_save_checkpoint(const recipe *r, gpt2 *model, ty_optimizer *optimizer) {
    option_text step;
    option_text fingerprint;
    snprintf(step.digits, sizeof step.digits, "%" PRId64, r->step);
    snprintf(fingerprint.digits, sizeof fingerprint.digits, "%" PRIx64, r->fingerprint);
    option_text loss_scale;
    option_text good_steps;
    snprintf(loss_scale.digits, sizeof loss_scale.digits, "%.17g", r->loss_scale);
    snprintf(good_steps.digits, sizeof good_steps.digits, "%" PRId64, r->good_steps);
    ty_metadata notes[RECIPE_OPTIONS] = {{"step", step.digits},
                                         {"fingerprint", fingerprint.digits},
                                         {"loss-scale", loss_scale.digits},
                                         {"good-steps", good_steps.digits}};
    size_t count = 4;
    option_text room[RECIPE_OPTIONS];
    for (size_t i = FIRST_KEPT; i < RECIPE_OPTIONS; i++) {
        const char *value = option_format(&r->options[i], &room[i]);
        /* A path need not be UTF-8, as metadata must; resuming then asks for it again. */
        if (utf8_valid_length(value, strlen(value)) == strlen(value))
            notes[count++] = (ty_metadata){r->options[i].name, value};
    }
    check(ty_checkpoint_save(model->weights, optimizer, NULL, path_in(r->out, CHECKPOINT_FILE).text, notes, count));
}

recipe *recipe_parse(int argc, char **argv) {
    recipe *r = allocate(1, sizeof *r);
    *r = (recipe){.layers = 4,
                  .heads = 4,
                  .width = 128,
                  .context = 128,
                  .prompt = "\n",
                  .autocast = "f32",
                  .steps = 1000,
                  .batch = UNSET,
                  .length = UNSET,
                  .accumulate = 1,
                  .warmup = UNSET,
                  .lr = UNSET,
                  .final_lr = UNSET,
                  .weight_decay = 0.1,
                  .clip = 1.0,
                  .validation = 0.1,
                  .eval_every = 250,
                  .eval_batches = 20,
                  .sample_tokens = 100,
                  .log_every = 10};
    describe_options(r);
    const char *synopsis = "--data FILE --out DIR [OPTIONS]\n       gpt2 train --resume --out DIR";
    options_parse(&(command){"train", synopsis, r->options, RECIPE_OPTIONS}, argc, argv);

    if (!r->out || !r->out[0]) fail_usage("train needs --out DIR, the folder to save to");
    if (r->model && r->tokenizer) fail_usage("--tokenizer is for training from scratch; a --model has its own");
    if (r->resume) read_checkpoint(r);
    recipe_autocast(r);
    if (!r->data) fail_usage("train needs --data FILE, the text to train on");
    if (!r->resume && !r->overwrite && (folder_has(r->out, CHECKPOINT_FILE) || folder_has(r->out, "config.json")))
        fail("%s already holds a model; give --resume to go on with it, or --overwrite to replace it", r->out);
    /* So that resuming finds the text from any folder. */
    r->absolute_data = realpath(r->data, NULL);
    if (r->absolute_data) r->data = r->absolute_data;
    return r;
}

void recipe_free(recipe *r) {
    ty_safetensors_free(r->checkpoint);
    free(r->absolute_data);
    free(r);
}

gpt2_config recipe_new_model(const recipe *r, int64_t vocabulary) {
    if (r->width % r->heads != 0) fail_usage("--heads %" PRId64 " must divide --width %" PRId64, r->heads, r->width);
    return (gpt2_config){vocabulary, r->context, r->layers, r->heads, r->width, 4 * r->width, ty_gelu_tanh, 1e-5, 0.0};
}

static void require_size(const recipe *r, const int64_t *setting, int64_t actual) {
    for (const option *o = r->options; o < r->options + FIRST_KEPT; o++)
        if (o->integer == setting && o->given && *setting != actual)
            fail_usage("--%s is %" PRId64 ", but the model's is %" PRId64, o->name, *setting, actual);
}

void recipe_fit(recipe *r, const gpt2_config *config) {
    require_size(r, &r->layers, config->layers);
    require_size(r, &r->heads, config->heads);
    require_size(r, &r->width, config->width);
    require_size(r, &r->context, config->context);
    if (r->length > config->context)
        fail_usage("--length is %" PRId64 ", but the model's context limit is %" PRId64, r->length, config->context);

    if (r->length == UNSET) r->length = r->model && config->context > 128 ? 128 : config->context;
    if (r->batch == UNSET) r->batch = r->model ? 4 : 16;
    if (r->lr == UNSET) r->lr = r->model ? 1e-4 : 2e-3;
    if (r->final_lr == UNSET) r->final_lr = r->lr / 10;
    if (r->warmup == UNSET) r->warmup = r->steps / 20;
}

ty_dtype recipe_autocast(const recipe *r) {
    const ty_dtype dtypes[] = {TY_F32, TY_BF16, TY_F16};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (strcmp(r->autocast, ty_dtype_name(dtypes[i])) == 0) return dtypes[i];
    fail_usage("--autocast is \"%s\", but must be f32, bf16 or f16", r->autocast);
}

double recipe_learning_rate(const recipe *r, int64_t step) {
    if (step < r->warmup) return r->lr * (double)(step + 1) / (double)r->warmup;
    double progress = (double)(step - r->warmup) / (double)(r->steps - r->warmup);
    return r->final_lr + (r->lr - r->final_lr) * (1 + cos(M_PI * progress)) / 2;
}
