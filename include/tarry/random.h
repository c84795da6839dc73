/* Random numbers. A draw depends only on its generator's seed and on how much was drawn before it, so a seed gives the
 * same bits on every backend and thread count, and a compiled function draws afresh at each call. */
#ifndef TARRY_RANDOM_H
#define TARRY_RANDOM_H

#include <tarry/module.h>

TY_BEGIN_DECLS

/* Wherever a call takes one, NULL stands for the thread's default generator, which starts from seed 0. A draw writes to
 * its generator, so threads do not share one. */
typedef struct ty_generator ty_generator;

/* A generator that starts from the seed, for ty_generator_free, which accepts NULL; or NULL. */
TY_API ty_generator *ty_generator_new(uint64_t seed);
TY_API void ty_generator_free(ty_generator *generator);
/* Starts the generator again from a seed. */
TY_API TY_CHECKED ty_status ty_generator_manual_seed(ty_generator *generator, uint64_t seed);
/* The same for the thread's default generator. */
TY_API TY_CHECKED ty_status ty_manual_seed(uint64_t seed);
/* All of the generator's state, as a module that it keeps alive, with the i64 buffers "seed" and "counter". Writing to
 * them, as loading a checkpoint does, sets the state. */
TY_API ty_module *ty_generator_state(ty_generator *generator);

/* Floats from the default generator: uniform on [0, 1), and standard normal. */
TY_API ty_tensor *ty_rand(ty_dims shape, ty_dtype dtype);
TY_API ty_tensor *ty_randn(ty_dims shape, ty_dtype dtype);
/* The same with x's shape, dtype and backend. */
TY_API ty_tensor *ty_rand_like(ty_tensor *x);
TY_API ty_tensor *ty_randn_like(ty_tensor *x);

/* Floats uniform on [low, high), and normal ones. */
TY_API ty_tensor *ty_uniform(double low, double high, ty_dims shape, ty_dtype dtype, ty_generator *generator);
TY_API ty_tensor *ty_normal(double mean, double std, ty_dims shape, ty_dtype dtype, ty_generator *generator);
/* The same, written into x. */
TY_API TY_CHECKED ty_status ty_uniform_(ty_tensor *x, double low, double high, ty_generator *generator);
TY_API TY_CHECKED ty_status ty_normal_(ty_tensor *x, double mean, double std, ty_generator *generator);

/* Whole numbers uniform on [low, high), all of which the dtype must hold exactly. */
TY_API ty_tensor *ty_randint(int64_t low, int64_t high, ty_dims shape, ty_dtype dtype, ty_generator *generator);
/* The same with x's shape, dtype and backend. */
TY_API ty_tensor *ty_randint_like(ty_tensor *x, int64_t low, int64_t high, ty_generator *generator);
/* The numbers 0 to n - 1 in a random order. */
TY_API ty_tensor *ty_randperm(int64_t n, ty_dtype dtype, ty_generator *generator);

/* 1 with each element's probability, else 0, in its shape and dtype. A probability outside [0, 1] is an error, found
 * when the result is computed. */
TY_API ty_tensor *ty_bernoulli(ty_tensor *probabilities, ty_generator *generator);
/* `count` i64 positions along the last axis of weights of rank 1 or 2, each as likely as its weight. Weights that are
 * negative, not finite or all 0 are an error, found when the result is computed. */
TY_API ty_tensor *ty_multinomial(ty_tensor *weights, int64_t count, bool replacement, ty_generator *generator);

TY_END_DECLS

#endif
