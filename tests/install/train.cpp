/* A user's C++ program: it fits the same line as train.c, with objects that free themselves. */
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <tarry/tarry.h>

namespace {

struct scope {
    ty_scope opened = ty_scope_open();
    ~scope() { ty_scope_close(opened); }
};

void require(ty_status status) {
    if (status != TY_OK) throw std::runtime_error(ty_last_error());
}

double item(ty_tensor *t) {
    double value = 0;
    require(ty_item(t, &value));
    return value;
}

} // namespace

int main() {
    const scope whole;
    auto options = ty_sgd_defaults();
    options.lr = 0.1;
    const std::unique_ptr<ty_module, decltype(&ty_module_free)> line(ty_linear_new(1, 1, true), ty_module_free);
    const std::unique_ptr<ty_optimizer, decltype(&ty_optimizer_free)> optimizer(ty_sgd_new(line.get(), &options),
                                                                                ty_optimizer_free);

    auto *x = ty_reshape(ty_linspace(-1, 1, 64, TY_F32), TY_DIMS(64, 1));
    auto *y = ty_add(ty_mul(x, ty_float(3)), ty_float(2));
    for (int i = 0; i < 300; i++) {
        const scope step;
        require(ty_backward(ty_mean(ty_square(ty_sub(ty_forward(line.get(), x), y)), TY_ALL, false)));
        require(ty_optimizer_step(optimizer.get()));
    }
    std::printf("y = %.3f x + %.3f\n", item(ty_module_tensor(line.get(), "weight")),
                item(ty_module_tensor(line.get(), "bias")));
}
