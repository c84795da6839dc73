/* Writing ONNX files, sound or not, from nested expressions. The numbers are those of onnx.proto. A message is its
 * fields joined, and all memory lasts until the program ends. */
#ifndef TARRY_TESTS_ONNX_PROTO_H
#define TARRY_TESTS_ONNX_PROTO_H

#include "support.h"

typedef struct proto {
    const char *at;
    size_t size;
} proto;

enum { FLOAT = 1, INT64 = 7, BOOL = 9 };
#define NOTHING ((proto){"", 0})

proto join(const proto *parts, size_t count);
#define JOIN(...) join(ARRAY_OF(proto, __VA_ARGS__))
proto varint(uint64_t value);
proto number_field(int number, int64_t value);
proto field(int number, proto contents);
proto text_field(int number, const char *text);

/* Fields of a graph. Lists of names and shapes are split at '|', as in "x|w" and "batch|3". */
proto input(const char *name, int type, const char *shape);
proto output(const char *name, int type, const char *shape);
proto node(const char *type, const char *inputs, const char *outputs, proto more);
/* `data` has the tensor's other fields. */
proto initializer(const char *name, int type, const char *shape, proto data);
proto weight(const char *name, ty_tensor *values);

/* Fields of a tensor, and of a node. */
proto raw_data(const void *bytes, size_t size);
proto external_data(const char *location, const char *offset, const char *length);
proto int_attribute(const char *name, int64_t value);
proto graph_attribute(const char *name, proto graph);

/* A model of opset 17; a function of the domain "local", to join to one; and a call of that. */
proto model(proto graph);
proto function(const char *name, proto nodes);
proto call(const char *name, const char *from, const char *to);

/* Writes a scratch file, and gives its path. */
const char *written(const char *name, proto contents);

#endif
