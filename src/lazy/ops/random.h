/* Random values as pure functions of a seed and a position. They are built from exactly rounded ops alone, so they have
 * the same bits on every backend. */
#ifndef TARRY_LAZY_OPS_RANDOM_H
#define TARRY_LAZY_OPS_RANDOM_H

#include "lazy/node.h"

/* A place in a sequence of 64-bit words. Both are i64 of rank 0. A draw moves the counter past the words it takes. */
typedef struct random_stream {
    node *seed, *counter;
} random_stream;

/* Takes `count` words, and gives the u64 of rank 0 from which random_survives finds them. */
node *random_reserve(random_stream *stream, sym count);
/* Bools that are false with probability p, a float of rank 0, for the reserved words at i64 positions. */
node *random_survives(node *origin, node *positions, node *p);

/* The dtypes are floats. */
node *random_uniform(random_stream *stream, double low, double high, const ty_dims *shape, ty_dtype dtype);
node *random_normal(random_stream *stream, double mean, double std, const ty_dims *shape, ty_dtype dtype);
/* The part of that distribution within [low, high]. It uses ERF, so its last bit may depend on the backend. */
node *random_truncated_normal(random_stream *stream, double mean, double std, double low, double high,
                              const ty_dims *shape, ty_dtype dtype);

/* These give i64. */
/* The bounds are i64 of rank 0. */
node *random_integers(random_stream *stream, node *low, node *high, const ty_dims *shape);
node *random_permutation(random_stream *stream, sym count);
node *random_choice(random_stream *stream, node *weights, sym count, bool replacement);

node *random_bernoulli(random_stream *stream, node *probabilities);
/* Elements that differ only along the `shared` axes are dropped together. */
node *random_dropout(random_stream *stream, node *x, double p, axis_set shared);
/* What dropout multiplies the survivors by. */
static inline double random_dropout_gain(double p) { return p < 1 ? 1 / (1 - p) : 0; }

#endif
