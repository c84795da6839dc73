/* The state of one walk through a model. */
#ifndef TARRY_ONNX_FRAME_H
#define TARRY_ONNX_FRAME_H

#include "operator.h"

typedef struct onnx_walk {
    const onnx_model *model;
    onnx_arena arena;
    uint64_t stamp; /* counts the calls of onnx_know */
    int64_t copies; /* how often unrolled loops repeat the node in hand */
    /* The first failure. Later calls of the library's may overwrite the thread's. */
    ty_status status;
    char message[ONNX_MESSAGE_BYTES];
} onnx_walk;

/* The values of the main graph, or of one call of a function. */
typedef struct onnx_frame {
    onnx_walk *walk;
    const onnx_function *function;
    const onnx_call *caller; /* NULL for the main graph */
    onnx_value **slots;
} onnx_frame;

/* Runs the call's operator on its inputs, and fills in its outputs. */
bool onnx_apply(onnx_call *c);
/* Tells an output of the call, or an input of the model, how it could become known. */
void onnx_note_origin(const onnx_call *c, onnx_value *v);
void onnx_note_input(onnx_value *v);

#endif
