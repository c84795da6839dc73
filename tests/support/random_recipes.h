/* Random functions of three inputs with two dynamic axes, n and m. Values stay small integers, so every sum is exact.
 */
#ifndef TARRY_TESTS_RANDOM_RECIPES_H
#define TARRY_TESTS_RANDOM_RECIPES_H

#include "support.h"

enum { RECIPE_INPUTS = 3, RECIPE_OPS = 9, RECIPE_SIZES = 7 };

typedef struct recipe {
    uint64_t choices[RECIPE_OPS]; /* the seed of each op */
    int count;
    int traces;
    bool sized; /* it may use the calls of tarry/sizes.h, and masks */
} recipe;

/* Pairs of n and m to try. Every recipe works at the first; the others may be too small for one of its ops. */
extern const int64_t recipe_extents[RECIPE_SIZES][2];

recipe recipe_new(uint64_t random);
/* Given the recipe, it fills one output. */
ty_status recipe_body(ty_tensor *const *in, ty_tensor **out, void *user);
ty_function *recipe_compile(recipe *r);
void recipe_inputs(int64_t n, int64_t m, ty_tensor **in);

#endif
