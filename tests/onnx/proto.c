#include "proto.h"

#include "scratch.h"

#include <stdlib.h>
#include <string.h>

typedef struct block {
    struct block *older;
    char bytes[];
} block;

static block *blocks;

static char *allocate(size_t size) {
    block *b = malloc(sizeof *b + size);
    assert_non_null(b);
    b->older = blocks;
    blocks = b;
    return b->bytes;
}

proto join(const proto *parts, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += parts[i].size;
    char *all = allocate(size), *end = all;
    for (size_t i = 0; i < count; i++) end = mempcpy(end, parts[i].at, parts[i].size);
    return (proto){all, size};
}

proto varint(uint64_t value) {
    char bytes[10];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7) bytes[size++] = (char)(value | 0x80);
    bytes[size++] = (char)value;
    return JOIN({bytes, size});
}

proto number_field(int number, int64_t value) { return JOIN(varint((uint64_t)number << 3), varint((uint64_t)value)); }

proto field(int number, proto contents) {
    return JOIN(varint((uint64_t)number << 3 | 2), varint(contents.size), contents);
}

proto text_field(int number, const char *text) { return field(number, (proto){text, strlen(text)}); }

static proto each(const char *list, int number, proto (*make)(int number, proto item)) {
    proto all = NOTHING;
    for (size_t size; *list; list += size + (list[size] == '|')) {
        size = strcspn(list, "|");
        all = JOIN(all, make(number, (proto){list, size}));
    }
    return all;
}

static proto extent(int number, proto item) { return number_field(number, strtoll(item.at, NULL, 10)); }

static proto axis(int number, proto item) {
    return field(number, strspn(item.at, "0123456789") == item.size ? extent(1, item) : field(2, item));
}

static proto port(const char *name, int type, const char *shape) {
    return JOIN(text_field(1, name), field(2, field(1, JOIN(number_field(1, type), field(2, each(shape, 1, axis))))));
}

proto input(const char *name, int type, const char *shape) { return field(11, port(name, type, shape)); }
proto output(const char *name, int type, const char *shape) { return field(12, port(name, type, shape)); }

proto node(const char *type, const char *inputs, const char *outputs, proto more) {
    return field(1, JOIN(each(inputs, 1, field), each(outputs, 2, field), text_field(4, type), more));
}

proto initializer(const char *name, int type, const char *shape, proto data) {
    return field(5, JOIN(each(shape, 1, extent), number_field(2, type), text_field(8, name), data));
}

proto weight(const char *name, ty_tensor *values) {
    proto extents = NOTHING;
    for (int i = 0; i < ty_rank(values); i++) extents = JOIN(extents, number_field(1, ty_extent(values, i)));
    size_t size = (size_t)ty_numel(values) * sizeof(float);
    return initializer(name, FLOAT, "", JOIN(extents, raw_data(check_read(HERE, values, TY_F32), size)));
}

proto raw_data(const void *bytes, size_t size) { return field(9, (proto){bytes, size}); }

static proto entry(const char *key, const char *value) {
    return value ? field(13, JOIN(text_field(1, key), text_field(2, value))) : NOTHING;
}

proto external_data(const char *location, const char *offset, const char *length) {
    return JOIN(entry("location", location), entry("offset", offset), entry("length", length), number_field(14, 1));
}

proto int_attribute(const char *name, int64_t value) {
    return field(5, JOIN(text_field(1, name), number_field(3, value), number_field(20, 2)));
}

proto graph_attribute(const char *name, proto graph) {
    return field(5, JOIN(text_field(1, name), field(6, graph), number_field(20, 5)));
}

proto model(proto graph) { return JOIN(number_field(1, 8), field(7, graph), field(8, number_field(2, 17))); }

/* A function keeps its nodes in field 7, and a graph in field 1. The nodes lead from "x" to "y". */
proto function(const char *name, proto nodes) {
    char *moved = (char *)JOIN(nodes).at;
    for (size_t at = 0, size; at < nodes.size; at += size) {
        moved[at++] = 7 << 3 | 2;
        size = 0;
        for (int shift = 0; shift == 0 || moved[at - 1] & 0x80; shift += 7)
            size |= (size_t)(moved[at++] & 0x7f) << shift;
    }
    return field(25, JOIN(text_field(1, name), text_field(4, "x"), text_field(5, "y"), {moved, nodes.size},
                          text_field(10, "local")));
}

proto call(const char *name, const char *from, const char *to) { return node(name, from, to, text_field(7, "local")); }

const char *written(const char *name, proto contents) { return scratch_file(name, contents.at, contents.size); }
