#include <stdio.h>
#include <tarry/onnx.h>
#include <tarry/tarry.h>
#include <tarry/text.h>

/* How alike in meaning the first sentence is to each. */
int main(void) {
    const char *sentences[] = {"A cat sleeps on the sofa", "The kitten is napping", "Interest rates rose"};
    ty_tokenizer *tokenizer = ty_tokenizer_load("tokenizer.json");
    ty_function *model = tokenizer ? ty_onnx_load("model.onnx", NULL) : NULL;
    ty_scope scope = ty_scope_open();
    ty_tensor *in[3], *words; /* ids, mask and types; and a vector for each token */
    bool ok = model && ty_tokenizer_encode_batch(tokenizer, sentences, 3, NULL, in) == TY_OK &&
              ty_call(model, in, 3, &words, 1) == TY_OK;
    if (ok) {
        ty_tensor *sums = ty_sum(ty_mul(words, ty_unsqueeze(in[1], -1)), TY_DIMS(1), false);
        ty_tensor *meanings = ty_normalize(sums, 2, TY_DIMS(1), 1e-12);
        ty_print(ty_matmul(meanings, ty_select(meanings, 0, 0))); /* about [1, 0.65, 0.01] */
    } else {
        fprintf(stderr, "%s\n", ty_last_error());
    }
    ty_scope_close(scope);
    ty_function_free(model);
    ty_tokenizer_free(tokenizer);
    return !ok;
}
