/* Protobuf's wire format, read in place. A message is a run of fields, each a number, a type and a value; a nested
 * message is a field of bytes. Nothing here allocates or recurses, and unknown fields are passed over. */
#ifndef TARRY_ONNX_WIRE_H
#define TARRY_ONNX_WIRE_H

#include "support.h"

typedef enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } wire_type;

/* The file. Once it has failed, with the error recorded, every message reads as empty. */
typedef struct wire {
    const uint8_t *start, *end;
    bool failed;
} wire;

typedef struct wire_span {
    const uint8_t *at, *end;
} wire_span;

static inline size_t wire_size(wire_span s) { return s.at ? (size_t)(s.end - s.at) : 0; }

/* Moves `rest` past the next field of bytes with that number, and gives its bytes; false if there is none. */
bool onnx_wire_next(wire *w, wire_span *rest, uint32_t number, wire_span *bytes);
size_t onnx_wire_count(wire *w, wire_span message, uint32_t number);
/* The last such field, as protobuf has it; `at` is NULL if there is none. */
wire_span onnx_wire_bytes(wire *w, wire_span message, uint32_t number);

/* Runs through a repeated field of numbers, which may be packed or not. */
typedef struct wire_numbers {
    wire_span rest;
    uint32_t number;
    wire_type type;
    wire_span packed;
} wire_numbers;

bool onnx_wire_next_number(wire *w, wire_numbers *numbers, uint64_t *value);
size_t onnx_wire_count_numbers(wire *w, wire_numbers numbers);
/* The last value of an integer field. */
int64_t onnx_wire_integer(wire *w, wire_span message, uint32_t number, int64_t otherwise);

#endif
