#include "random_recipes.h"

#define MOST_ELEMENTS 3000
#define MOST_RANK 4

const int64_t recipe_extents[RECIPE_SIZES][2] = {{13, 11}, {40, 7}, {4, 20}, {2, 3}, {1, 1}, {0, 5}, {17, 0}};

static ty_tensor *kept_small(ty_tensor *x) { return ty_fmod(x, ty_float(7)); }

static ty_tensor *update(ty_tensor *x, int axis, int64_t start) {
    ty_tensor *copy = ty_clone(x), *part = ty_slice(copy, axis, start, TY_END, 1);
    return ty_copy_(part, ty_flip(part, TY_DIMS(axis))) == TY_OK ? copy : ty_neg(NULL);
}

/* The kinds from LINEAR_KINDS on are not linear in x. Those from PLAIN_KINDS on take sizes, choose by them, or count.
 */
enum { LINEAR_KINDS = 19, PLAIN_KINDS = 25, KINDS = 37 };

static ty_tensor *apply_sized(int64_t kind, uint64_t *random, ty_tensor *x, ty_tensor *y) {
    int axis = (int)random_below(random, ty_rank(x));
    int64_t small = random_below(random, 3), own = ty_sym_size(x, axis);
    int64_t size = ty_sym_sub(ty_sym_size(y, (int)random_below(random, ty_rank(y))), small);
    if (own == TY_SYM_ERROR || size == TY_SYM_ERROR) return ty_neg(NULL);
    ty_tensor *last = ty_transpose(x, axis, -1), *parts[2];
    switch (kind - PLAIN_KINDS) {
    case 0: return ty_reshape(x, TY_DIMS(size, -1));
    case 1: return ty_unflatten(x, axis, TY_DIMS(ty_sym_floor_divide(own, 2), 2));
    case 2: return ty_slice(x, axis, small ? ty_sym_sub(0, size) : 1, small == 1 ? TY_END : size, 1);
    case 3: return ty_narrow(x, axis, ty_sym_floor_divide(own, 3), ty_sym_min(size, ty_sym_floor_divide(own, 2)));
    case 4: return ty_pad(last, TY_DIMS(small, ty_sym_remainder(size, 3)), (ty_pad_mode)random_below(random, 4), NULL);
    case 5: return ty_pad(last, TY_DIMS(0, ty_sym_sub(size, own)), TY_PAD_CONSTANT, NULL);
    case 6: return ty_roll(x, TY_DIMS(size), TY_DIMS(axis));
    case 7: return ty_unsqueeze(ty_squeeze(x, TY_DIMS(axis)), 0);
    case 8: return ty_tensor_split(x, axis, parts, 2) == TY_OK ? parts[small % 2] : parts[0];
    case 9: return ty_add(last, ty_sym_arange(size, ty_sym_add(size, own), 1, TY_F32));
    case 10: return ty_mul(ty_slice(x, axis, 0, 1 + small, 1), ty_slice(x, axis, -3, TY_END, 1));
    default: return ty_mul(x, ty_sum(ty_cumsum(ty_masked_select(y, ty_gt(y, ty_float(0))), 0), TY_ALL, false));
    }
}

static ty_tensor *apply(int64_t kind, uint64_t *random, ty_tensor *x, ty_tensor *y) {
    int rank = ty_rank(x), axis = (int)random_below(random, rank), other = (int)random_below(random, rank);
    int64_t small = random_below(random, 3);
    switch (kind) {
    case 0: return ty_transpose(x, axis, other);
    case 1: return ty_flatten(x, axis < other ? axis : other, axis < other ? other : axis);
    case 2: return ty_reshape_as(x, y);
    case 3: return ty_slice(x, axis, small, other ? TY_END : -1, 1 + random_below(random, 2));
    case 4: return ty_flip(x, TY_DIMS(axis));
    case 5: return ty_pad(ty_transpose(x, axis, -1), TY_DIMS(small, other), TY_PAD_CONSTANT, ty_float(2));
    case 6: return ty_cat((ty_tensor *[]){x, small ? y : x}, 2, axis);
    case 7: return ty_unfold(x, axis, 1 + small, 1 + other);
    case 8: return ty_repeat_interleave(x, 2, axis);
    case 9: return ty_roll(x, TY_DIMS(small - 1), TY_DIMS(axis));
    case 10: return ty_tril(x, small - 1);
    case 11: return update(x, axis, small);
    case 12: return ty_sum(x, TY_DIMS(axis), small > 0);
    case 13: return ty_cumsum(x, axis);
    case 14: return ty_matmul(x, small ? ty_transpose(y, -1, -2) : y);
    case 15: return ty_mul(ty_unsqueeze(x, axis), ty_unsqueeze(y, other));
    case 16: return ty_gather(x, axis, ty_argsort(ty_detach(x), axis, small, TY_I64));
    case 17: return ty_scatter_add(x, axis, ty_argsort(ty_detach(x), axis, small, TY_I64), x);
    case 18: return ty_sub(x, y);
    case 19: return ty_sub(x, ty_amax(x, TY_DIMS(axis), true));
    case 20: return ty_sub(x, ty_sum(x, TY_DIMS(axis), true));
    case 21: return ty_add(x, ty_size(y, -1));
    case 22: return ty_add(x, ty_arange_along(x, -1));
    case 23: return ty_cast(ty_argmax(x, TY_DIMS(axis), true, TY_I64), TY_F32);
    case 24: return ty_where(ty_lt(x, y), x, ty_neg(y));
    default: return apply_sized(kind, random, x, y);
    }
}

static ty_tensor *random_op(uint64_t random, ty_tensor *const *values, int count, bool sized) {
    ty_tensor *x = values[random_below(&random, 3) ? count - 1 : random_below(&random, count)];
    ty_tensor *y = values[random_below(&random, count)];
    int64_t kind = random_below(&random, sized ? KINDS : PLAIN_KINDS);
    if ((kind >= LINEAR_KINDS && kind < PLAIN_KINDS) || random_below(&random, 4) != 0) {
        ty_tensor *result = apply(kind, &random, x, y);
        return kind >= 12 ? kept_small(result) : result;
    }
    ty_tensor *leaf = ty_parameter(x), *result = apply(kind, &random, leaf, y), *gradient;
    if (ty_gradients_with(result, kept_small(ty_detach(result)), &leaf, 1, &gradient) != TY_OK) return gradient;
    return kept_small(ty_detach(gradient));
}

ty_status recipe_body(ty_tensor *const *in, ty_tensor **out, void *user) {
    recipe *r = user;
    r->traces += ty_is_tracing();
    ty_tensor *values[RECIPE_INPUTS + RECIPE_OPS] = {in[0], in[1], in[2]};
    for (int i = 0; i < r->count; i++) {
        out[0] = values[RECIPE_INPUTS + i] = random_op(r->choices[i], values, RECIPE_INPUTS + i, r->sized);
        if (ty_check(out[0]) != TY_OK) break;
    }
    return ty_check(out[0]);
}

void recipe_inputs(int64_t n, int64_t m, ty_tensor **in) {
    const ty_dims shapes[RECIPE_INPUTS] = {TY_DIMS(n, 4), TY_DIMS(m, 4), TY_DIMS(2, n, m)};
    for (int i = 0; i < RECIPE_INPUTS; i++) in[i] = ty_round(ty_mul(noise(shapes[i], TY_F32, i), ty_float(4)));
}

ty_function *recipe_compile(recipe *r) {
    ty_function *f = ty_compile(recipe_body, r, RECIPE_INPUTS, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "n", 40));
    expect_ok(ty_function_dynamic(f, 1, 0, "m", 20));
    expect_ok(ty_function_dynamic(f, 2, 1, "n", 40));
    expect_ok(ty_function_dynamic(f, 2, 2, "m", 20));
    return f;
}

static bool is_valid(recipe *r, ty_tensor *const *in) {
    ty_tensor *out = NULL;
    return recipe_body(in, &out, r) == TY_OK && ty_numel(out) <= MOST_ELEMENTS && ty_rank(out) <= MOST_RANK;
}

/* The interpreter tries the ops, which spares the compiler. */
recipe recipe_new(uint64_t random) {
    ty_backend backend;
    expect_ok(ty_get_backend(&backend));
    expect_ok(ty_set_backend(TY_BACKEND_CPU));
    recipe r = {.sized = random % 2 == 0};
    ty_tensor *in[RECIPE_INPUTS];
    recipe_inputs(13, 11, in);
    for (int64_t wanted = 2 + random_below(&random, RECIPE_OPS - 1); r.count < wanted;) {
        r.choices[r.count++] = next_random(&random);
        if (!is_valid(&r, in)) r.count--;
    }
    expect_ok(ty_set_backend(backend));
    return r;
}
