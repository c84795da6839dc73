#include "lazy/attributes.h"

#include <string.h>

_Static_assert(sizeof(ty_collective_kind) == sizeof(int) && sizeof(ty_reduce_op) == sizeof(int),
               "TYPE_INTEGER reads these enums as ints");

#define AT(member) offsetof(attributes, member)

const attribute_info attribute_table[ATTR_COUNT] = {
    [ATTR_DTYPE] = {"dtype", TYPE_DTYPE, 0},
    [ATTR_SHAPE] = {"shape", TYPE_SHAPE, 0},
    [ATTR_BACKEND] = {"backend", TYPE_BACKEND, 0},
    [ATTR_BITS] = {"bits", TYPE_BITS, AT(bits)},
    [ATTR_NUMBER] = {"number", TYPE_INTEGER, AT(number)},
    [ATTR_VALUE] = {"value", TYPE_SIZE, AT(value)},
    [ATTR_AXIS] = {"axis", TYPE_AXIS, AT(axis)},
    [ATTR_AXES] = {"axes", TYPE_AXES, AT(axes)},
    [ATTR_TAG] = {"tag", TYPE_INTEGER, AT(tag)},
    [ATTR_STRIDES] = {"strides", TYPE_SIZES, AT(view.strides)},
    [ATTR_OFFSET] = {"offset", TYPE_SIZE, AT(view.offset)},
    [ATTR_BEFORE] = {"before", TYPE_SIZES, AT(pad.before)},
    [ATTR_AFTER] = {"after", TYPE_SIZES, AT(pad.after)},
    [ATTR_LOW] = {"low", TYPE_SIZE, AT(check.low)},
    [ATTR_EXTENT] = {"extent", TYPE_SIZE, AT(check.extent)},
    [ATTR_ORIGIN] = {"origin", TYPE_STRING, AT(check.origin)},
    [ATTR_MESSAGE] = {"message", TYPE_OPTIONAL_STRING, AT(check.message)},
    [ATTR_PARAMETERS] = {"parameters", TYPE_BYTES, AT(parameters)},
    [ATTR_KIND] = {"kind", TYPE_INTEGER, AT(exchange.kind)},
    [ATTR_REDUCTION] = {"reduction", TYPE_INTEGER, AT(exchange.reduction)},
    [ATTR_ROOT] = {"root", TYPE_INTEGER, AT(exchange.root)},
};

/* The memory that an attribute points to; empty unless it is a list. */
static byte_list list_of(const attributes *a, attribute which) {
    if (attribute_table[which].type == TYPE_BYTES) return ATTRIBUTE(const byte_list, a, which);
    if (attribute_table[which].type != TYPE_SIZES) return (byte_list){0};
    size_list sizes = ATTRIBUTE(const size_list, a, which);
    return (byte_list){sizes.at, (size_t)sizes.count * sizeof(sym)};
}

static size_t padded(size_t bytes) { return (bytes + sizeof(sym) - 1) / sizeof(sym) * sizeof(sym); }

size_t attributes_list_bytes(op o, const attributes *a) {
    size_t bytes = 0;
    for (const attribute *which = op_table[o].attributes; *which; which++) bytes += padded(list_of(a, *which).count);
    return bytes;
}

void attributes_copy(op o, attributes *to, const attributes *from, void *lists) {
    *to = *from;
    for (const attribute *which = op_table[o].attributes; *which; which++) {
        byte_list list = list_of(from, *which);
        if (list.count) memcpy(lists, list.at, list.count);
        if (attribute_table[*which].type == TYPE_SIZES) ATTRIBUTE(size_list, to, *which).at = lists;
        if (attribute_table[*which].type == TYPE_BYTES) ATTRIBUTE(byte_list, to, *which).at = lists;
        lists = (char *)lists + padded(list.count);
    }
}

bool attributes_scan_sizes(op o, const attributes *a, bool *symbolic) {
    for (const attribute *which = op_table[o].attributes; *which; which++) {
        size_list sizes = {0};
        if (attribute_table[*which].type == TYPE_SIZE) sizes = (size_list){&ATTRIBUTE(const sym, a, *which), 1};
        if (attribute_table[*which].type == TYPE_SIZES) sizes = ATTRIBUTE(const size_list, a, *which);
        for (int i = 0; i < sizes.count; i++) {
            if (sizes.at[i] == SYM_INVALID) return false;
            *symbolic |= !sym_is_constant(sizes.at[i]);
        }
    }
    return true;
}
