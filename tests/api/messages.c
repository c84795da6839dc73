/* What a failure says about the module that it came from. */
#include "scratch.h"
#include "support.h"

#include <string.h>

static ty_module *new_tree(void) {
    ty_module *m = ty_sequential_new(), *encoder = ty_module_adopt(m, "encoder", ty_sequential_new());
    ty_module_adopt(encoder, NULL, ty_linear_new(8, 16, true));
    ty_module_adopt(encoder, NULL, ty_linear_new(12, 4, true));
    ty_module_adopt(m, "head", ty_linear_new(4, 2, true));
    return m;
}

static ty_tensor *ones(int64_t width) { return ty_ones(TY_DIMS(3, width), TY_F32); }

TEST(a_missing_child_is_named_by_the_call_that_gets_the_null) {
    ty_module *m = new_tree();
    expect_error(ty_forward(ty_module_child(m, "encodr"), ones(8)), TY_ERROR_ARGUMENT, "forward: the module is NULL",
                 "\"encodr\"; it has encoder, head");
    expect_error(ty_module_tensor(ty_module_child(ty_module_child(m, "haed"), "0"), "weight"), TY_ERROR_ARGUMENT,
                 "\"haed\"");
    expect_error(ty_module_train(ty_module_child(m, "encoder.2"), false), TY_ERROR_ARGUMENT, "\"encoder\" has 0, 1");
    expect_error(ty_module_save(ty_module_child(m, "tail"), scratch("m"), NULL), TY_ERROR_ARGUMENT, "\"tail\"");
    expect_error(ty_module_tensor(m, "head.weight.x"), TY_ERROR_ARGUMENT, "\"head\" has weight, bias");
    expect_error(ty_module_tensor(m, "head."), TY_ERROR_ARGUMENT, "\"head\" has weight, bias");
    expect_error(ty_forward(ty_linear_new(-3, 1, true), ones(8)), TY_ERROR_ARGUMENT, "linear_new", "-3");
    ty_module_free(m);
}

TEST(a_failure_has_the_path_of_the_innermost_layer_once) {
    ty_module *m = new_tree();
    expect_error(ty_forward(m, ones(8)), TY_ERROR_SHAPE, "linear: ");
    assert_string_equal(strstr(ty_last_error(), " (in the"), " (in the layer \"encoder.1\")");
    expect_error(ty_forward(ty_module_child(m, "head"), ones(8)), TY_ERROR_SHAPE, "layer \"head\"");
    ty_module *lstm = ty_module_adopt(m, "memory", ty_lstm_new(4, 4, true, NULL));
    ty_tensor *out[3];
    expect_error(ty_recurrent_forward(lstm, ones(8), NULL, NULL, out), TY_ERROR_SHAPE, "layer \"memory\"");
    expect_error(out[2], TY_ERROR_SHAPE, "layer \"memory\"");
    ty_module_free(m);
}

TEST(a_layer_is_not_blamed_for_its_inputs_error_or_under_a_name_that_it_has_lost) {
    ty_module *m = new_tree(), *head = ty_module_retain(ty_module_child(m, "head"));
    expect_error(ty_forward(head, ty_add(ones(2), ones(5))), TY_ERROR_SHAPE, "add: ");
    assert_null(strstr(ty_last_error(), "layer"));
    ty_module_free(m);
    expect_error(ty_forward(head, ones(8)), TY_ERROR_SHAPE, "linear: ");
    assert_null(strstr(ty_last_error(), "layer"));
    ty_module_free(head);
}
