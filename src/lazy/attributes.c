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

static size_t padded(size_t bytes) { return (bytes + sizeof(sym) - 1) / sizeof(sym) * sizeof(sym); }

static void note_size(attributes_summary *s, sym size) {
    if (sym_is_constant(size)) return;
    s->symbolic = true;
    s->invalid |= size == SYM_INVALID;
}

attributes_summary attributes_summarise(op o, const attributes *a) {
    attributes_summary s = {0};
    for (const attribute *which = op_table[o].attributes; *which; which++) {
        attribute_type type = attribute_table[*which].type;
        if (type == TYPE_SIZE) {
            note_size(&s, ATTRIBUTE(const sym, a, *which));
        } else if (type == TYPE_SIZES) {
            size_list sizes = ATTRIBUTE(const size_list, a, *which);
            for (int i = 0; i < sizes.count; i++) note_size(&s, sizes.at[i]);
            s.list_bytes += (size_t)sizes.count * sizeof(sym);
        } else if (type == TYPE_BYTES) {
            s.list_bytes += padded(ATTRIBUTE(const byte_list, a, *which).count);
        }
    }
    return s;
}

void attributes_move_lists(op o, attributes *a, void *room) {
    sym *next = room;
    for (const attribute *which = op_table[o].attributes; *which; which++) {
        if (attribute_table[*which].type == TYPE_SIZES) {
            size_list *sizes = &ATTRIBUTE(size_list, a, *which);
            for (int i = 0; i < sizes->count; i++) next[i] = sizes->at[i];
            sizes->at = next;
            next += sizes->count;
        } else if (attribute_table[*which].type == TYPE_BYTES) {
            byte_list *bytes = &ATTRIBUTE(byte_list, a, *which);
            if (bytes->count) bytes->at = memcpy(next, bytes->at, bytes->count);
            next += padded(bytes->count) / sizeof(sym);
        }
    }
}
