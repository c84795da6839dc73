/* A TensorProto's elements. They come as raw bytes, in the model's file or in another, or as a list of numbers. Raw
 * bytes are used where they lie; all else is first brought into that form. */
#include "reader.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_LOCATION = 14
};

#define MAX_ELEMENTS ((int64_t)1 << 56)

const char *onnx_dtype_of(int64_t type, ty_dtype *dtype) {
    static const struct {
        ty_dtype dtype;
        const char *lacking;
    } types[] = {{0, "elements of no type"},
                 {TY_F32, NULL},
                 {TY_U8, NULL},
                 {TY_I8, NULL},
                 {TY_U16, NULL},
                 {TY_I16, NULL},
                 {TY_I32, NULL},
                 {TY_I64, NULL},
                 {0, "strings"},
                 {TY_BOOL, NULL},
                 {TY_F16, NULL},
                 {TY_F64, NULL},
                 {TY_U32, NULL},
                 {TY_U64, NULL},
                 {0, "complex numbers"},
                 {0, "complex numbers"},
                 {TY_BF16, NULL},
                 {0, "8-bit floats"},
                 {0, "8-bit floats"},
                 {0, "8-bit floats"},
                 {0, "8-bit floats"},
                 {TY_U8, "4-bit integers that are not weights"},
                 {TY_I8, "4-bit integers that are not weights"},
                 {0, "4-bit floats"},
                 {0, "8-bit floats"},
                 {TY_U8, "2-bit integers that are not weights"},
                 {TY_I8, "2-bit integers that are not weights"},
                 {0, "6-bit floats"},
                 {0, "6-bit floats"}};
    if (type < 0 || (uint64_t)type >= COUNT_OF(types)) return "elements of an unknown type";
    *dtype = types[type].dtype;
    return types[type].lacking;
}

static int narrow_bits(int64_t type) {
    return type == ONNX_UINT4 || type == ONNX_INT4 ? 4 : type == ONNX_UINT2 || type == ONNX_INT2 ? 2 : 0;
}

static bool read_shape(onnx_reader *r, wire_span message, ty_dims *shape, size_t *count) {
    wire_numbers extents = {message, TENSOR_DIMS, WIRE_VARINT, {0}};
    int64_t product = 1; /* of the extents other than 0 */
    bool empty = false;
    for (uint64_t bits; onnx_wire_next_number(&r->wire, &extents, &bits);) {
        int64_t extent = (int64_t)bits;
        if (shape->rank == TY_MAX_RANK) return onnx_refuse(TY_ERROR_FORMAT, "its rank is above %d", TY_MAX_RANK);
        if (extent < 0) return onnx_refuse(TY_ERROR_FORMAT, "its shape has the negative extent %" PRId64, extent);
        if (extent > MAX_ELEMENTS / product) return onnx_refuse(TY_ERROR_FORMAT, "its shape has over 2^56 elements");
        shape->at[shape->rank++] = extent;
        product *= extent ? extent : 1;
        empty |= extent == 0;
    }
    *count = empty ? 0 : (size_t)product;
    return !r->wire.failed;
}

/* Where the elements are: in a file, or else in memory of the reader's own. */
typedef struct source {
    const onnx_file *file;
    size_t offset;
    uint8_t *owned;
} source;

static const uint8_t *bytes_of(const source *s) {
    const uint8_t *start = s->file ? ty_mapping_data(s->file->mapping, NULL) : NULL;
    return start ? start + s->offset : s->owned;
}

static bool own(source *s, size_t bytes) {
    *s = (source){.owned = malloc(bytes ? bytes : 1)};
    return s->owned || onnx_refuse(TY_ERROR_MEMORY, "out of memory");
}

/* Each number gives one element of `width` bytes: the 16-bit floats as their bits, the narrow integers as packed. */
static bool read_list(onnx_reader *r, wire_span message, ty_dtype dtype, size_t bytes, source *s) {
    wire_numbers list = {message, TENSOR_INT32S, WIRE_VARINT, {0}};
    if (dtype == TY_F32) list.number = TENSOR_FLOATS, list.type = WIRE_FIXED32;
    if (dtype == TY_F64) list.number = TENSOR_DOUBLES, list.type = WIRE_FIXED64;
    if (dtype == TY_I64) list.number = TENSOR_INT64S;
    if (dtype == TY_U32 || dtype == TY_U64) list.number = TENSOR_UINT64S;
    size_t width = ty_dtype_size(dtype), count = onnx_wire_count_numbers(&r->wire, list);
    if (r->wire.failed) return false;
    if (count != bytes / width)
        return onnx_refuse(TY_ERROR_FORMAT, "it has %zu values, but its shape needs %zu", count, bytes / width);
    if (!own(s, bytes)) return false;
    uint64_t value;
    for (size_t i = 0; i < count && onnx_wire_next_number(&r->wire, &list, &value); i++)
        memcpy(s->owned + i * width, &value, width);
    return true;
}

static bool locate(onnx_reader *r, wire_span message, ty_dtype dtype, size_t bytes, source *s) {
    if (onnx_wire_integer(&r->wire, message, TENSOR_LOCATION, 0) != 0)
        return (s->file = onnx_find_external(r, message, bytes, &s->offset)) != NULL;
    wire_span raw = onnx_wire_bytes(&r->wire, message, TENSOR_RAW);
    if (r->wire.failed) return false;
    if (wire_size(raw) == 0) return read_list(r, message, dtype, bytes, s);
    *s = (source){&r->file, (size_t)(raw.at - r->wire.start), NULL};
    return wire_size(raw) == bytes ||
           onnx_refuse(TY_ERROR_FORMAT, "it has %zu bytes, but its shape needs %zu", wire_size(raw), bytes);
}

/* Gives each narrow integer a byte, the lowest bits first; and makes each bool 0 or 1. */
static bool widen(source *s, const onnx_tensor *t, size_t count) {
    source narrow = *s;
    const uint8_t *from = bytes_of(&narrow);
    size_t bits = (size_t)narrow_bits(t->narrow_type);
    bool ok = own(s, count);
    for (size_t i = 0; ok && i < count; i++) {
        int code = bits ? from[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1) : from[i] != 0;
        s->owned[i] = (uint8_t)(bits && t->dtype == TY_I8 && code >> (bits - 1) ? code - (1 << bits) : code);
    }
    free(narrow.owned);
    return ok;
}

static double half_to_double(unsigned bits) {
    unsigned exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 0    ? ldexp(fraction, -24)
                  : exponent == 31 ? (fraction ? NAN : INFINITY)
                                   : ldexp(1024 + fraction, (int)exponent - 25);
    return bits >> 15 ? -size : size;
}

static onnx_element element_at(const uint8_t *bytes, ty_dtype dtype) {
    union {
        uint64_t bits;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        float f32;
        double f64;
    } raw = {0};
    memcpy(&raw, bytes, ty_dtype_size(dtype));
    if (dtype == TY_BF16) raw.bits <<= 16;
    switch (dtype) {
    case TY_I8: return (onnx_element){.integer = raw.i8};
    case TY_I16: return (onnx_element){.integer = raw.i16};
    case TY_I32: return (onnx_element){.integer = raw.i32};
    case TY_F16: return (onnx_element){.real = half_to_double((unsigned)raw.bits)};
    case TY_BF16:
    case TY_F32: return (onnx_element){.real = raw.f32};
    case TY_F64: return (onnx_element){.real = raw.f64};
    default: return (onnx_element){.integer = (int64_t)raw.bits};
    }
}

static bool keep(onnx_reader *r, const source *s, size_t count, onnx_tensor *t) {
    size_t width = ty_dtype_size(t->dtype);
    if (count <= ONNX_MAX_KNOWN) {
        onnx_element *elements = ONNX_NEW(&r->model->arena, onnx_element, count);
        for (size_t i = 0; elements && i < count; i++) elements[i] = element_at(bytes_of(s) + i * width, t->dtype);
        return (t->elements = elements) != NULL;
    }
    ty_tensor *made = s->file ? ty_mapping_tensor(s->file->mapping, s->offset, t->shape, t->dtype, r->copy)
                              : ty_from_data(s->owned, count * width, t->shape, t->dtype);
    t->tensor = made;
    return ty_check(made) == TY_OK;
}

static bool read_elements(onnx_reader *r, wire_span message, onnx_tensor *t) {
    int64_t type = onnx_wire_integer(&r->wire, message, TENSOR_TYPE, 0);
    size_t count = 0, bits = (size_t)narrow_bits(type);
    if (r->wire.failed || !read_shape(r, message, &t->shape, &count)) return false;
    const char *lacking = onnx_dtype_of(type, &t->dtype);
    if (lacking && !bits) {
        onnx_note_unsupported(r->model, "%s", lacking);
        return true;
    }
    t->narrow_type = bits ? (int)type : 0;
    source s = {0};
    bool ok = locate(r, message, t->dtype, bits ? (count * bits + 7) / 8 : count * ty_dtype_size(t->dtype), &s) &&
              ((!bits && t->dtype != TY_BOOL) || widen(&s, t, count)) && keep(r, &s, count, t);
    free(s.owned);
    return ok;
}

bool onnx_read_tensor(onnx_reader *r, wire_span message, const char *name, onnx_tensor *t) {
    t->name = name[0] ? name : onnx_read_string(r, message, TENSOR_NAME);
    if (r->wire.failed) return false;
    *r->last_tensor = t;
    r->last_tensor = &t->next;
    return onnx_reader_ok(r, read_elements(r, message, t) || onnx_blame("tensor %s", onnx_quote(t->name).text));
}

ty_tensor *onnx_tensor_from_elements(const onnx_element *elements, ty_dims shape, ty_dtype dtype) {
    /* The 16-bit floats are made by a cast, which is exact. */
    ty_dtype made = dtype == TY_F16 || dtype == TY_BF16 ? TY_F32 : dtype;
    uint8_t bytes[ONNX_MAX_KNOWN * sizeof(int64_t)];
    size_t count = 1, width = ty_dtype_size(made);
    for (int axis = 0; axis < shape.rank; axis++) count *= (size_t)shape.at[axis];
    for (size_t i = 0; i < count; i++) {
        float narrowed = made == TY_F32 ? (float)elements[i].real : 0;
        memcpy(bytes + i * width, made == TY_F32 ? (const void *)&narrowed : &elements[i].integer, width);
    }
    ty_tensor *t = ty_from_data(bytes, count * width, shape, made);
    return made == dtype ? t : ty_cast(t, dtype);
}
