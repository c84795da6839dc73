/* The settings of a training run. A checkpoint keeps them, so that resuming needs none of them again. */
#ifndef GPT2_RECIPE_H
#define GPT2_RECIPE_H

#include "model.h"
#include "options.h"

#define CHECKPOINT_FILE "checkpoint.safetensors"

enum { RECIPE_OPTIONS = 30 };

typedef struct recipe {
    /* Where to start and stop; these are for one command only. */
    const char *out, *model, *tokenizer;
    bool resume, overwrite;
    int64_t stop_at;
    int64_t layers, heads, width, context;

    /* These are kept. */
    const char *data, *prompt, *autocast;
    int64_t steps, batch, length, accumulate, warmup, seed, memory_budget;
    double lr, final_lr, weight_decay, clip, dropout, validation;
    int64_t eval_every, eval_batches, sample_tokens, log_every;

    /* Where the checkpoint left off. */
    int64_t step;
    uint64_t fingerprint; /* of the corpus */
    double loss_scale;    /* for f16, or 0 */
    int64_t good_steps;   /* since that changed */

    option options[RECIPE_OPTIONS];
    ty_safetensors *checkpoint; /* the text that was read from it lives as long as this */
    char *absolute_data;
} recipe;

/* From the command line, and for what that leaves out, from the checkpoint that is resumed or the defaults. */
recipe *recipe_parse(int argc, char **argv);
void recipe_free(recipe *r);

/* The model to train from scratch. */
gpt2_config recipe_new_model(const recipe *r, int64_t vocabulary);
/* Fails unless the recipe suits the model, and fills in the defaults that depend on it. */
void recipe_fit(recipe *r, const gpt2_config *config);
/* What --autocast names. */
ty_dtype recipe_autocast(const recipe *r);
/* The learning rate of step number `step`, counted from 0. */
double recipe_learning_rate(const recipe *r, int64_t step);

void recipe_save_checkpoint(const recipe *r, gpt2 *model, ty_optimizer *optimizer);

#endif
