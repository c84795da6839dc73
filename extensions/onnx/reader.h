/* What the parts of the reader share. Nothing in a file is believed until it has been checked. */
#ifndef TARRY_ONNX_READER_H
#define TARRY_ONNX_READER_H

#include "model.h"
#include "wire.h"

/* A file that tensors lie in: the model's, or one of external data. */
typedef struct onnx_file {
    const char *path;
    ty_mapping *mapping;
    size_t bytes_taken; /* by tensors so far */
    struct onnx_file *next;
} onnx_file;

typedef struct onnx_reader {
    wire wire; /* its `failed` stands for any failure of the reader's */
    onnx_model *model;
    onnx_file file;
    bool copy;
    size_t parts;
    int depth;
    onnx_tensor **last_tensor;
    onnx_file *external_files; /* a list; and the same as a tree of tsearch's, by path */
    void *external_index;
} onnx_reader;

/* Marks the reader as failed unless `ok`, and gives whether it is still sound. */
static inline bool onnx_reader_ok(onnx_reader *r, bool ok) { return !(r->wire.failed |= !ok); }
/* The string in a field, kept in the model; "" if there is none, or after a failure. */
const char *onnx_read_string(onnx_reader *r, wire_span message, uint32_t number);

/* Fills in a zeroed tensor from a TensorProto, and adds it to the model's list. It takes `name` unless that is empty.
 */
bool onnx_read_tensor(onnx_reader *r, wire_span message, const char *name, onnx_tensor *t);

/* Finds `bytes` of external data where the TensorProto says. Gives the file, which the reader keeps, or NULL. */
const onnx_file *onnx_find_external(onnx_reader *r, wire_span message, size_t bytes, size_t *offset);
void onnx_close_external(onnx_reader *r);

#endif
