/* Two compiled functions share one body and one cache. One reads a prompt of any length, and the other is specialised
 * for the single token of every later step. Neither compiles anything after its first call. */
#include "sampler.h"

#include "support.h"

#include <stdlib.h>
#include <string.h>

/* Below this a temperature counts as 0, before dividing by it can overflow. */
#define MIN_TEMPERATURE 1e-6

enum { IN_TOKENS, IN_POSITION, INPUTS };
enum { OUT_TOKEN, OUT_LOGITS, OUTPUTS };

struct sampler {
    const gpt2 *model;
    tokenizer *tokenizer;
    sampling settings;
    gpt2_cache cache;
    ty_generator *generator; /* its own, so that sampling does not disturb a training run's dropout */
    ty_function *read_prompt, *read_token;
};

/* From logits (vocabulary) to a token (1). */
static ty_tensor *draw(const sampler *s, ty_tensor *logits) {
    /* Some models pad their vocabulary with rows that are no token. */
    int64_t choices = tokenizer_size(s->tokenizer);
    logits = ty_narrow(logits, 0, 0, choices);
    if (s->settings.temperature < MIN_TEMPERATURE) return ty_argmax(logits, TY_ALL, true, TY_I64);

    logits = ty_div(logits, ty_float(s->settings.temperature));
    if (s->settings.top_k == 0 || s->settings.top_k >= choices)
        return ty_multinomial(ty_softmax(logits, 0), 1, true, s->generator);
    ty_tensor *best[2];
    check(ty_topk(logits, s->settings.top_k, 0, true, best));
    return ty_gather(best[1], 0, ty_multinomial(ty_softmax(best[0], 0), 1, true, s->generator));
}

static ty_status read_and_draw(ty_tensor *const *in, ty_tensor **out, void *user) {
    sampler *s = user;
    ty_set_grad_enabled(false);
    out[OUT_LOGITS] = gpt2_next_logits(s->model, &s->cache, in[IN_TOKENS], in[IN_POSITION]);
    out[OUT_TOKEN] = draw(s, out[OUT_LOGITS]);
    return ty_check(out[OUT_TOKEN]);
}

sampler *sampler_new(const gpt2 *model, tokenizer *t, sampling settings) {
    sampler *s = allocate(1, sizeof *s);
    *s = (sampler){.model = model, .tokenizer = t, .settings = settings, .cache = gpt2_cache_new(&model->config)};
    s->generator = need(ty_generator_new((uint64_t)settings.seed));
    s->read_token = need(ty_compile(read_and_draw, s, INPUTS, OUTPUTS, NULL));
    s->read_prompt = need(ty_compile(read_and_draw, s, INPUTS, OUTPUTS, NULL));
    check(ty_function_dynamic(s->read_prompt, IN_TOKENS, 0, "length", model->config.context));
    return s;
}

void sampler_free(sampler *s) {
    ty_function_free(s->read_prompt);
    ty_function_free(s->read_token);
    ty_generator_free(s->generator);
    gpt2_cache_free(&s->cache);
    free(s);
}

tokens sampler_encode_prompt(sampler *s, const char *prompt) {
    tokens encoded = tokenizer_encode(s->tokenizer, prompt, strlen(prompt));
    if (encoded.count == 0) encoded.at[encoded.count++] = tokenizer_end_of_text(s->tokenizer);
    if ((int64_t)encoded.count >= s->model->config.context)
        fail("the prompt has %zu tokens, which leaves no room within the model's context limit of %lld", encoded.count,
             (long long)s->model->config.context);
    return encoded;
}

static int32_t next_token(sampler *s, tokens read, int64_t position, ty_tensor *logits) {
    ty_scope scope = ty_scope_open();
    ty_tensor *in[INPUTS];
    ty_tensor *out[OUTPUTS];
    in[IN_TOKENS] = ty_from_data(read.at, read.count * sizeof *read.at, TY_DIMS((int64_t)read.count), TY_I32);
    in[IN_POSITION] = ty_int(position);
    check(ty_call(read.count == 1 ? s->read_token : s->read_prompt, in, INPUTS, out, OUTPUTS));
    int32_t token;
    check(ty_read(out[OUT_TOKEN], &token, sizeof token, TY_I32));
    if (logits) check(ty_push(logits, out[OUT_LOGITS]));
    ty_scope_close(scope);
    return token;
}

static void print_piece(const char *piece, const size_t *length, FILE *stream) {
    if (!piece) fail("%s", ty_last_error());
    fwrite(piece, 1, *length, stream);
    fflush(stream);
}

sample_report sampler_run(sampler *s, tokens prompt, int64_t count, FILE *stream, ty_tensor *logits) {
    check(ty_generator_manual_seed(s->generator, (uint64_t)s->settings.seed));
    int64_t room = s->model->config.context - (int64_t)prompt.count;
    ty_decode_stream *decoder = tokenizer_stream(s->tokenizer, prompt);
    sample_report report = {0};
    tokens unread = prompt;
    int64_t position = 0;
    int32_t token;
    size_t length;
    while (report.count < count && report.count < room && !report.ended && !ferror(stream)) {
        double start = seconds_now();
        token = next_token(s, unread, position, logits);
        *(position == 0 ? &report.prompt_seconds : &report.later_seconds) += seconds_now() - start;
        position += (int64_t)unread.count;
        unread = (tokens){&token, 1};
        report.count++;
        report.ended = token == tokenizer_end_of_text(s->tokenizer) && !s->settings.ignore_end;
        if (!report.ended) print_piece(ty_decode_stream_step(decoder, token, &length), &length, stream);
    }
    print_piece(ty_decode_stream_finish(decoder, &length), &length, stream);
    ty_decode_stream_free(decoder);
    return report;
}
