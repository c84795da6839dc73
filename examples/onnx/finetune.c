/* Fine-tunes a text encoder, with a new last layer, to sort sentences into classes, and exports the result. Each file
 * is a class, with a sentence to a line. Every fourth sentence is held out. */
#include "sentences.h"

#include <stdio.h>

enum { STEPS = 30, BATCH = 8, HELD_OUT_EVERY = 4, MAX_SENTENCES = 4096 };
static const double ENCODER_RATE = 5e-5, HEAD_RATE = 1e-2;

typedef struct task {
    ty_function *encoder;
    ty_module *weights, *head; /* the head and the encoder's weights are the children of `weights` */
    ty_optimizer *optimizers[2];
    ty_tensor *sentences[FIELDS], *labels;
} task;

static ty_tensor *logits_of(const task *t, ty_tensor *const batch[FIELDS]) {
    return ty_forward(t->head, embed(t->encoder, batch));
}

static ty_tensor *logits_of_rows(const task *t, ty_tensor *rows) {
    ty_tensor *batch[FIELDS];
    for (int field = 0; field < FIELDS; field++) batch[field] = ty_index_select(t->sentences[field], 0, rows);
    return logits_of(t, batch);
}

/* Gradients pass through an imported model, so all of this is compiled as one. */
static ty_status step(ty_tensor *const *rows, ty_tensor **loss, void *user) {
    task *t = user;
    *loss = ty_cross_entropy(logits_of_rows(t, *rows), ty_index_select(t->labels, 0, *rows), NULL);
    check(ty_backward(*loss));
    check(ty_optimizer_step(t->optimizers[0]));
    return ty_optimizer_step(t->optimizers[1]);
}

static ty_status predict(ty_tensor *const *batch, ty_tensor **chances, void *user) {
    ty_set_grad_enabled(false);
    *chances = ty_softmax(logits_of(user, batch), 1);
    return ty_check(*chances);
}

static void read_classes(task *t, const char *tokenizer_path, char **files, int count) {
    lines all = {0};
    t->labels = ty_zeros(TY_DIMS(0), TY_I64);
    for (int label = 0; label < count; label++) {
        size_t before = all.count;
        lines_read(&all, files[label]);
        ty_tensor *parts[] = {t->labels, ty_full(TY_DIMS((int64_t)(all.count - before)), label, TY_I64)};
        t->labels = ty_cat(parts, 2, 0);
    }
    if (all.count > MAX_SENTENCES) fail("there are %zu sentences, but this example takes %d", all.count, MAX_SENTENCES);
    ty_tokenizer *tokenizer = need(ty_tokenizer_load(tokenizer_path));
    tokenize(tokenizer, all.at, all.count, t->sentences);
    ty_tokenizer_free(tokenizer);
    lines_free(&all);
}

static ty_status unfreeze(const ty_module_entry *entry, void *user) {
    (void)user;
    return ty_requires_grad_(entry->tensor, true);
}

static ty_optimizer *adamw(ty_module *m, double rate) {
    ty_optimizer *optimizer = need(ty_adamw_new(m, NULL));
    check(ty_optimizer_set_lr(optimizer, rate));
    return optimizer;
}

static void build(task *t, const char *path, int classes) {
    t->encoder = need(ty_onnx_load(path, NULL));
    const ty_tensor_info *vectors = ty_function_info(t->encoder, TY_ROLE_OUTPUT, 0);
    if (!vectors || vectors->shape.rank != 3 || vectors->dynamic[2]) fail("%s must give (batch, tokens, width)", path);
    t->weights = need(ty_module_new());
    t->head = need(ty_module_adopt(t->weights, "head", ty_linear_new(vectors->shape.at[2], classes, true)));
    ty_module *imported = need(ty_module_adopt(t->weights, "encoder", ty_function_module(t->encoder)));
    check(ty_module_visit(imported, TY_ENTRY_PARAMETER, unfreeze, NULL));
    t->optimizers[0] = adamw(imported, ENCODER_RATE);
    t->optimizers[1] = adamw(t->head, HEAD_RATE);
}

static void train(task *t, ty_tensor *rows) {
    ty_function *compiled = need(ty_compile(step, t, 1, 1, NULL));
    for (int i = 1; i <= STEPS; i++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *drawn = ty_index_select(rows, 0, ty_randint(0, ty_numel(rows), TY_DIMS(BATCH), TY_I64, NULL)), *loss;
        double value;
        check(ty_call(compiled, &drawn, 1, &loss, 1));
        check(ty_item(loss, &value));
        if (i == 1 || i % 10 == 0) printf("step %2d  loss %.4f\n", i, value);
        ty_scope_close(scope);
    }
    ty_function_free(compiled);
}

/* Measuring the accuracy makes the trace that is then exported. */
static void test_and_export(task *t, ty_tensor *rows, const char *name) {
    ty_function *compiled = need(ty_compile(predict, t, FIELDS, 1, NULL));
    ty_tensor *batch[FIELDS], *chances;
    for (int field = 0; field < FIELDS; field++) {
        check(ty_function_dynamic(compiled, field, 0, "sentences", MAX_SENTENCES));
        check(ty_function_dynamic(compiled, field, 1, "tokens", MAX_TOKENS));
        batch[field] = ty_index_select(t->sentences[field], 0, rows);
    }
    check(ty_call(compiled, batch, FIELDS, &chances, 1));
    ty_tensor *hits = ty_eq(ty_argmax(chances, TY_DIMS(1), false, TY_I64), ty_index_select(t->labels, 0, rows));
    double accuracy;
    check(ty_item(ty_mean(ty_cast(hits, TY_F32), TY_ALL, false), &accuracy));
    printf("held-out accuracy %.2f\n", accuracy);

    ty_export_options options = ty_export_defaults();
    options.module = t->weights;
    options.input_names = field_names;
    options.input_count = FIELDS;
    options.output_names = (const char *[]){"chances"};
    options.output_count = 1;
    check(ty_function_export(compiled, name, &options));
    printf("wrote %s.o and %s.h\n", name, name);
    ty_function_free(compiled);
}

int main(int argc, char **argv) {
    if (argc < 6) fail("usage: finetune MODEL.onnx TOKENIZER.json NAME CLASS.txt CLASS.txt...");
    task t;
    ty_scope scope = ty_scope_open();
    check(ty_manual_seed(0));
    read_classes(&t, argv[2], argv + 4, argc - 4);
    build(&t, argv[1], argc - 4);

    ty_tensor *rows = ty_arange(0, (double)ty_numel(t.labels), 1, TY_I64);
    ty_tensor *held_out = ty_eq(ty_remainder(rows, ty_int(HELD_OUT_EVERY)), ty_int(0));
    train(&t, ty_masked_select(rows, ty_logical_not(held_out)));
    test_and_export(&t, ty_masked_select(rows, held_out), argv[3]);

    ty_optimizer_free(t.optimizers[0]);
    ty_optimizer_free(t.optimizers[1]);
    ty_module_free(t.weights);
    ty_function_free(t.encoder);
    ty_scope_close(scope);
    return 0;
}
