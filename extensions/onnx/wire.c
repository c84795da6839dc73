#include "wire.h"

#include <string.h>

typedef struct field {
    uint64_t number, value;
    wire_type type;
    wire_span bytes;
} field;

static bool damaged(wire *w, const uint8_t *at, const char *what) {
    w->failed = true;
    return onnx_refuse(TY_ERROR_FORMAT, "it is damaged, or is no ONNX model: %s at byte %td", what, at - w->start);
}

static bool overrun(wire *w, wire_span s) {
    if (s.end != w->end) return damaged(w, s.at, "a field runs past the end of its message");
    w->failed = true;
    return onnx_refuse(TY_ERROR_FORMAT,
                       "it is cut off, or is no ONNX model: a field at byte %td runs past its end, at %td",
                       s.at - w->start, w->end - w->start);
}

/* Seven bits a byte, the lowest first. The high bit says that more follow. */
static bool read_varint(wire *w, wire_span *s, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (s->at == s->end) return overrun(w, *s);
        *value |= (uint64_t)(*s->at & 0x7f) << shift;
        if (*s->at++ < 0x80) return true;
    }
    return damaged(w, s->at, "a number has more than ten bytes");
}

static bool read_number(wire *w, wire_span *s, wire_type type, uint64_t *value) {
    if (type == WIRE_VARINT) return read_varint(w, s, value);
    size_t bytes = type == WIRE_FIXED32 ? 4 : 8;
    if (wire_size(*s) < bytes) return overrun(w, *s);
    *value = 0;
    memcpy(value, s->at, bytes);
    s->at += bytes;
    return true;
}

static bool read_field(wire *w, wire_span *s, field *f) {
    const uint8_t *start = s->at;
    uint64_t key;
    if (w->failed || s->at == s->end || !read_varint(w, s, &key)) return false;
    *f = (field){.number = key >> 3, .type = (wire_type)(key & 7)};
    if (f->number == 0) return damaged(w, start, "a field has the number 0");
    if (f->type == WIRE_VARINT || f->type == WIRE_FIXED32 || f->type == WIRE_FIXED64)
        return read_number(w, s, f->type, &f->value);
    if (f->type != WIRE_BYTES) return damaged(w, start, "a field has an unknown type");
    if (!read_varint(w, s, &f->value)) return false;
    if (f->value > wire_size(*s)) return overrun(w, (wire_span){start, s->end});
    f->bytes = (wire_span){s->at, s->at + f->value};
    s->at = f->bytes.end;
    return true;
}

static bool find_field(wire *w, wire_span *rest, uint32_t number, field *f) {
    while (read_field(w, rest, f))
        if (f->number == number) return true;
    return false;
}

bool onnx_wire_next(wire *w, wire_span *rest, uint32_t number, wire_span *bytes) {
    field f;
    if (!find_field(w, rest, number, &f)) return false;
    *bytes = f.bytes;
    return f.type == WIRE_BYTES || damaged(w, rest->at, "a number stands for a message or a string");
}

size_t onnx_wire_count(wire *w, wire_span message, uint32_t number) {
    size_t count = 0;
    for (wire_span bytes; onnx_wire_next(w, &message, number, &bytes);) count++;
    return count;
}

wire_span onnx_wire_bytes(wire *w, wire_span message, uint32_t number) {
    wire_span last = {0};
    for (wire_span bytes; onnx_wire_next(w, &message, number, &bytes);) last = bytes;
    return last;
}

bool onnx_wire_next_number(wire *w, wire_numbers *numbers, uint64_t *value) {
    while (wire_size(numbers->packed) == 0) {
        field f;
        if (!find_field(w, &numbers->rest, numbers->number, &f)) return false;
        *value = f.value;
        if (f.type == numbers->type) return true;
        if (f.type != WIRE_BYTES) return damaged(w, numbers->rest.at, "a number has the wrong type");
        numbers->packed = f.bytes;
    }
    return !w->failed && read_number(w, &numbers->packed, numbers->type, value);
}

size_t onnx_wire_count_numbers(wire *w, wire_numbers numbers) {
    size_t count = 0;
    for (uint64_t value; onnx_wire_next_number(w, &numbers, &value);) count++;
    return count;
}

int64_t onnx_wire_integer(wire *w, wire_span message, uint32_t number, int64_t otherwise) {
    wire_numbers numbers = {message, number, WIRE_VARINT, {0}};
    for (uint64_t value; onnx_wire_next_number(w, &numbers, &value);) otherwise = (int64_t)value;
    return otherwise;
}
