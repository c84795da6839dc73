/* The example's GPT-2, exported a token at a time with its cache as the state. The model is a tiny random one, or that
 * in the folder TEST_GPT2; then the speeds are printed too, and TEST_RUNS repeats them. */
#include "process.h"
#include "scratch.h"
#include "trials.h"

#include "../../examples/gpt2/folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef struct decoder {
    gpt2 model;
    gpt2_cache cache;
} decoder;

static ty_status decode(ty_tensor *const *in, ty_tensor **out, void *user) {
    decoder *d = user;
    ty_set_grad_enabled(false);
    out[0] = ty_argmax(gpt2_next_logits(&d->model, &d->cache, in[0], in[1]), TY_ALL, true, TY_I64);
    return ty_check(out[0]);
}

/* Large weights keep it from repeating one token. */
static ty_status draw_weights(const ty_module_entry *entry, void *user) {
    (void)user;
    return ty_init_normal_(entry->tensor, 0, 1, NULL);
}

static gpt2 model_in(const char *folder) {
    if (!folder) {
        gpt2 tiny = gpt2_new((gpt2_config){.vocabulary = 300,
                                           .context = 40,
                                           .layers = 2,
                                           .heads = 2,
                                           .width = 16,
                                           .hidden = 64,
                                           .activation = ty_gelu_tanh,
                                           .epsilon = 1e-5});
        expect_ok(ty_module_visit(tiny.weights, TY_ENTRY_PARAMETER, draw_weights, NULL));
        return tiny;
    }
    tokenizer *t = tokenizer_load(folder);
    gpt2 model = gpt2_new(folder_read_config(folder, t));
    folder_load_weights(folder, &model);
    tokenizer_free(t);
    return model;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static const char *tokens_of(ty_function *f, int64_t count, double *speed) {
    const char *listed = "";
    int64_t token = 13;
    double start = 0;
    for (int64_t position = 0; position < count; position++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *next;
        expect_ok(ty_call(f, (ty_tensor *[]){I64(token), ty_int(position)}, 2, &next, 1));
        token = (int64_t)item_of(next);
        listed = formatted("%s%lld ", listed, (long long)token);
        ty_scope_close(scope);
        if (position == 0) start = seconds();
    }
    *speed = (double)(count - 1) / (seconds() - start);
    return listed;
}

TEST(an_exported_decode_step_gives_the_same_tokens) {
    const char *folder = getenv("TEST_GPT2");
    decoder d = {.model = model_in(folder)};
    d.cache = gpt2_cache_new(&d.model.config);
    ty_function *f = ty_compile(decode, &d, 2, 1, NULL);
    expect_ok(ty_function_trace(f, (ty_tensor *[]){I64(0), ty_int(0)}, 2));
    expect_ok(ty_function_export(f, scratch("f"), NULL));
    expect_shell(formatted("cd '%s' && %s -O2 -I. '%s' f.o -o host -lm -pthread", scratch("."), native_tools().compiler,
                           source_path("saved/gpt2_host.c")));

    int count = folder ? 100 : 40;
    const char *const host[] = {scratch("host"), formatted("%d", ty_get_threads()), formatted("%d", count), NULL};
    for (int64_t run = 0; run < (folder ? environment_number("TEST_RUNS", 1) : 1); run++) {
        double speed;
        const char *expected = tokens_of(f, count, &speed);
        outcome exported = expect_outcome(process_wait(process_start(host)), 0, "");
        assert_string_equal(exported.out, expected);
        if (folder) printf("tokens/s: %.1f compiled, %.1f exported\n", speed, number_after(exported.err, "tokens/s"));
    }
    ty_function_free(f);
    gpt2_cache_free(&d.cache);
    gpt2_free(&d.model);
}
