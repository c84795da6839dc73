/* Products and distances. */
#include <tarry/reduction.h>

#include "base/memory.h"
#include "frontend/ops/operands.h"
#include "lazy/ops/linalg.h"
#include "lazy/ops/product.h"
#include "lazy/ops/quantized.h"

ty_tensor *ty_matmul(ty_tensor *a, ty_tensor *b) {
    call c = call_begin("matmul");
    node *left = call_input(&c, a), *right = call_input(&c, b);
    return call_result(&c, product_matmul(left, right));
}

ty_tensor *ty_matmul_integer(ty_tensor *a, ty_tensor *b, ty_tensor *a_zero_point, ty_tensor *b_zero_point) {
    call c = call_begin("matmul_integer");
    node *left = call_input(&c, a), *right = call_input(&c, b);
    node *left_zero = call_optional(&c, a_zero_point), *right_zero = call_optional(&c, b_zero_point);
    return c.failed ? call_fail(&c) : call_result(&c, quantized_matmul(left, right, left_zero, right_zero));
}

ty_tensor *ty_einsum(const char *equation, ty_tensor *const *operands, size_t count) {
    call c = call_begin("einsum");
    node **values = operands_from_list(&c, operands, count);
    node *result = values ? product_einsum(equation, values, count) : NULL;
    memory_free((void *)values);
    return call_result(&c, result);
}

static ty_tensor *add_product(const char *name, const int ranks[2], ty_tensor *x, ty_tensor *a, ty_tensor *b,
                              ty_tensor *beta, ty_tensor *alpha) {
    call c = call_begin(name);
    node *addend = call_input(&c, x), *left = call_input(&c, a), *right = call_input(&c, b);
    node *of_addend = call_optional(&c, beta), *of_product = call_optional(&c, alpha);
    if (c.failed) return call_fail(&c);
    return call_result(&c, linalg_add_product(addend, left, right, ranks, of_addend, of_product));
}

ty_tensor *ty_addmm(ty_tensor *x, ty_tensor *a, ty_tensor *b, ty_tensor *beta, ty_tensor *alpha) {
    return add_product("addmm", (int[]){2, 2}, x, a, b, beta, alpha);
}

ty_tensor *ty_addmv(ty_tensor *x, ty_tensor *a, ty_tensor *b, ty_tensor *beta, ty_tensor *alpha) {
    return add_product("addmv", (int[]){2, 1}, x, a, b, beta, alpha);
}

ty_tensor *ty_baddbmm(ty_tensor *x, ty_tensor *a, ty_tensor *b, ty_tensor *beta, ty_tensor *alpha) {
    return add_product("baddbmm", (int[]){3, 3}, x, a, b, beta, alpha);
}

ty_tensor *ty_tensordot(ty_tensor *a, ty_tensor *b, ty_dims axes_a, ty_dims axes_b) {
    call c = call_begin("tensordot");
    node *left = call_input(&c, a), *right = call_input(&c, b);
    return call_result(&c, linalg_tensordot(left, right, &axes_a, &axes_b));
}

ty_tensor *ty_inner(ty_tensor *a, ty_tensor *b) {
    call c = call_begin("inner");
    node *left = call_input(&c, a), *right = call_input(&c, b);
    return call_result(&c, linalg_inner(left, right));
}

ty_tensor *ty_kron(ty_tensor *a, ty_tensor *b) {
    call c = call_begin("kron");
    node *left = call_input(&c, a), *right = call_input(&c, b);
    return call_result(&c, linalg_kron(left, right));
}

ty_tensor *ty_cross(ty_tensor *a, ty_tensor *b, int axis) {
    call c = call_begin("cross");
    node *left = call_input(&c, a), *right = call_input(&c, b);
    return call_result(&c, linalg_cross(left, right, axis));
}

ty_tensor *ty_dist(ty_tensor *a, ty_tensor *b, double p) {
    call c = call_begin("dist");
    node *left = call_input(&c, a), *right = call_input(&c, b);
    return call_result(&c, linalg_dist(left, right, p));
}

ty_tensor *ty_cdist(ty_tensor *a, ty_tensor *b, double p) {
    call c = call_begin("cdist");
    node *left = call_input(&c, a), *right = call_input(&c, b);
    return call_result(&c, linalg_cdist(left, right, p));
}

ty_tensor *ty_trace(ty_tensor *x) {
    call c = call_begin("trace");
    return call_result(&c, linalg_trace(call_input(&c, x)));
}
