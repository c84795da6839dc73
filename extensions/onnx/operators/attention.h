/* What ONNX's own attention operators share with the vendor's. */
#ifndef TARRY_ONNX_OPERATORS_ATTENTION_H
#define TARRY_ONNX_OPERATORS_ATTENTION_H

#include "operator.h"

/* The stages of the scores. */
enum { ONNX_SCORES_SCALED, ONNX_SCORES_CAPPED, ONNX_SCORES_MASKED, ONNX_SCORES_WEIGHTS, ONNX_SCORES_STAGES };

typedef struct onnx_attention {
    ty_tensor *query, *key, *value; /* (batch, heads, length, width); keys and values may have fewer heads */
    /* Each is NULL, or broadcasts to the scores: where a key may be seen, and what is added. */
    ty_tensor *visible, *bias;
    /* NULL, or for each head the score of one more key, whose value is zero. */
    ty_tensor *sink;
    ty_causal causal;
    double scale;   /* NAN for the usual one */
    double softcap; /* 0 for none */
} onnx_attention;

/* These add to `visible` and to `bias`. */
void onnx_attention_restrict(onnx_attention *a, ty_tensor *visible);
void onnx_attention_add(onnx_attention *a, ty_tensor *bias);
/* How far each key lies before each query, if the first query has the position `start`. That is a tensor of rank 0, or
 * (batch, 1, 1, 1). */
ty_tensor *onnx_attention_distances(const onnx_attention *a, ty_tensor *start);
/* Puts earlier keys and values, which may be NULL, before the new ones. A causal query sees all of them. */
void onnx_attention_extend(onnx_attention *a, ty_tensor *past_key, ty_tensor *past_value, bool is_causal);
/* It is the fused kernel, unless there is a cap or a sink, or `scores` is given to receive each stage. */
ty_tensor *onnx_attend(const onnx_attention *a, ty_tensor *scores[ONNX_SCORES_STAGES]);

/* Between (batch, length, heads * width) and (batch, heads, length, width). */
ty_tensor *onnx_split_heads(ty_tensor *x, int64_t heads);
ty_tensor *onnx_join_heads(ty_tensor *x);
/* Turns pairs among the first features of x (batch, heads, length, width), by angles (batch, length, pairs). A pair is
 * two neighbours if they are interleaved, and otherwise one from each half. */
ty_tensor *onnx_rotate(ty_tensor *x, ty_tensor *cosines, ty_tensor *sines, bool interleaved);

#endif
