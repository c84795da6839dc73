/* From a ModelProto to the structures of model.h. The numbers of the fields are those of onnx.proto. Each list is
 * counted before it is allocated, so memory follows what the file holds, not what it claims. */
#include "reader.h"

#include <string.h>

enum { MODEL_GRAPH = 7, MODEL_OPSETS = 8, MODEL_FUNCTIONS = 25, OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODES = 1, GRAPH_INITIALIZERS = 5, GRAPH_INPUTS = 11, GRAPH_OUTPUTS = 12, GRAPH_SPARSE = 15 };
enum { NODE_INPUTS = 1, NODE_OUTPUTS, NODE_NAME, NODE_TYPE, NODE_ATTRIBUTES, NODE_DOMAIN = 7, NODE_OVERLOAD };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_TYPE = 20, ATTRIBUTE_REFERENCE = 21, ATTRIBUTE_SPARSE = 22 };
enum { PORT_NAME = 1, PORT_TYPE = 2, ELEMENT_TYPE = 1, TENSOR_SHAPE = 2, SHAPE_AXES = 1, AXIS_EXTENT = 1, AXIS_NAME };
enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP = 5, TYPE_SPARSE = 8, TYPE_OPTIONAL = 9 };
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUTS = 4,
    FUNCTION_OUTPUTS = 5,
    FUNCTION_NODES = 7,
    FUNCTION_OPSETS = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULTS = 11,
    FUNCTION_OVERLOAD = 13
};

static void *allocate(onnx_reader *r, size_t count, size_t size) {
    void *block = r->wire.failed ? NULL : onnx_allocate(&r->model->arena, count, size);
    return onnx_reader_ok(r, block) ? block : NULL;
}

/* Room for each of a repeated field's messages. After a failure there are none. */
static void *allocate_list(onnx_reader *r, wire_span message, uint32_t number, size_t size, size_t limit,
                           const char *what, size_t *count) {
    *count = onnx_wire_count(&r->wire, message, number);
    r->parts += *count;
    if (!r->wire.failed && *count > limit)
        onnx_reader_ok(r, onnx_refuse(TY_ERROR_FORMAT, "it has %zu %s, but the limit is %zu", *count, what, limit));
    if (!r->wire.failed && r->parts > ONNX_MAX_PARTS)
        onnx_reader_ok(r,
                       onnx_refuse(TY_ERROR_FORMAT, "it has more than %d nodes, names, attributes and tensors in all",
                                   ONNX_MAX_PARTS));
    void *list = *count ? allocate(r, *count, size) : NULL;
    if (!list) *count = 0;
    return list;
}

static const char *keep_text(onnx_reader *r, wire_span bytes) {
    char *text = wire_size(bytes) ? allocate(r, wire_size(bytes) + 1, 1) : NULL;
    return text ? memcpy(text, bytes.at, wire_size(bytes)) : "";
}

static const char *keep_name(onnx_reader *r, wire_span bytes) {
    size_t size = r->wire.failed ? 0 : wire_size(bytes);
    if (size > ONNX_MAX_NAME)
        onnx_reader_ok(r,
                       onnx_refuse(TY_ERROR_FORMAT, "a name has %zu bytes, but the limit is %d", size, ONNX_MAX_NAME));
    else if (size && memchr(bytes.at, 0, size))
        onnx_reader_ok(r,
                       onnx_refuse(TY_ERROR_FORMAT, "the name at byte %td has a NUL in it", bytes.at - r->wire.start));
    return keep_text(r, bytes);
}

const char *onnx_read_string(onnx_reader *r, wire_span message, uint32_t number) {
    return keep_name(r, onnx_wire_bytes(&r->wire, message, number));
}

static const char *read_domain(onnx_reader *r, wire_span message, uint32_t number) {
    const char *domain = onnx_read_string(r, message, number);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static void read_axes(onnx_reader *r, wire_span shape, onnx_port *p) {
    size_t rank;
    p->extents = allocate_list(r, shape, SHAPE_AXES, sizeof *p->extents, TY_MAX_RANK, "axes in a shape", &rank);
    p->axes = (const char **)allocate(r, rank, sizeof *p->axes);
    p->rank = p->axes ? (int)rank : 0;
    wire_span axis;
    for (int i = 0; i < p->rank && onnx_wire_next(&r->wire, &shape, SHAPE_AXES, &axis); i++) {
        int64_t extent = onnx_wire_integer(&r->wire, axis, AXIS_EXTENT, -1);
        const char *name = onnx_read_string(r, axis, AXIS_NAME);
        p->extents[i] = extent < 0 ? -1 : extent;
        p->axes[i] = extent < 0 && name[0] && strcmp(name, "?") != 0 ? name : NULL;
    }
}

/* An optional tensor is taken as a tensor, which then has to be there. */
static void read_port(onnx_reader *r, wire_span message, onnx_port *p) {
    wire *w = &r->wire;
    *p = (onnx_port){.name = {onnx_read_string(r, message, PORT_NAME), ONNX_NO_SLOT}, .rank = -1};
    wire_span type = onnx_wire_bytes(w, message, PORT_TYPE), optional = onnx_wire_bytes(w, type, TYPE_OPTIONAL);
    if (optional.at) type = onnx_wire_bytes(w, optional, ELEMENT_TYPE);
    if (onnx_wire_count(w, type, TYPE_SEQUENCE)) onnx_note_unsupported(r->model, "sequences");
    if (onnx_wire_count(w, type, TYPE_MAP)) onnx_note_unsupported(r->model, "maps");
    if (onnx_wire_count(w, type, TYPE_SPARSE)) onnx_note_unsupported(r->model, "sparse tensors");

    wire_span tensor = onnx_wire_bytes(w, type, TYPE_TENSOR), shape = onnx_wire_bytes(w, tensor, TENSOR_SHAPE);
    int64_t element = onnx_wire_integer(w, tensor, ELEMENT_TYPE, 0);
    const char *lacking = onnx_dtype_of(element, &p->dtype);
    p->has_dtype = !lacking;
    if (lacking && element != 0) onnx_note_unsupported(r->model, "%s", lacking);
    if (shape.at) read_axes(r, shape, p);
}

/* Those of a function are bare names. */
static onnx_port *read_ports(onnx_reader *r, wire_span message, uint32_t number, bool bare, size_t *count) {
    onnx_port *ports = allocate_list(r, message, number, sizeof *ports, ONNX_MAX_PORTS, "inputs or outputs", count);
    wire_span port;
    for (size_t i = 0; i < *count && onnx_wire_next(&r->wire, &message, number, &port); i++) {
        if (bare)
            ports[i] = (onnx_port){.name = {keep_name(r, port), ONNX_NO_SLOT}, .rank = -1};
        else
            read_port(r, port, &ports[i]);
    }
    return ports;
}

static void read_graph(onnx_reader *r, wire_span message, onnx_graph *g);

static void read_numbers(onnx_reader *r, wire_span message, uint32_t number, bool floats, onnx_attribute *a) {
    wire_numbers numbers = {message, number, floats ? WIRE_FIXED32 : WIRE_VARINT, {0}};
    a->count = onnx_wire_count_numbers(&r->wire, numbers);
    /* A single number that is left out is 0. */
    if (a->type == ONNX_FLOAT || a->type == ONNX_INT) a->count = 1;
    size_t width = floats ? sizeof(float) : sizeof(int64_t);
    char *values = allocate(r, a->count, width);
    uint64_t bits;
    for (size_t i = 0; values && i < a->count && onnx_wire_next_number(&r->wire, &numbers, &bits); i++)
        memcpy(values + i * width, &bits, width);
    a->floats = floats ? (float *)(void *)values : NULL;
    a->ints = floats ? NULL : (int64_t *)(void *)values;
}

static void read_strings(onnx_reader *r, wire_span message, uint32_t number, onnx_attribute *a) {
    static const char *empty[] = {""};
    a->strings =
        (const char **)allocate_list(r, message, number, sizeof *a->strings, ONNX_MAX_PARTS, "strings", &a->count);
    wire_span text;
    for (size_t i = 0; i < a->count && onnx_wire_next(&r->wire, &message, number, &text); i++)
        a->strings[i] = keep_text(r, text);
    if (a->type == ONNX_STRING && a->count == 0) a->strings = empty, a->count = 1;
}

/* `owner` names a tensor that the attribute holds. */
static void read_attribute(onnx_reader *r, wire_span message, const char *owner, onnx_attribute *a) {
    a->name = onnx_read_string(r, message, ATTRIBUTE_NAME);
    a->reference = onnx_read_string(r, message, ATTRIBUTE_REFERENCE);
    if (a->reference[0]) return;
    a->reference = NULL;
    if (onnx_wire_count(&r->wire, message, ATTRIBUTE_SPARSE)) onnx_note_unsupported(r->model, "sparse tensors");
    int64_t type = onnx_wire_integer(&r->wire, message, ATTRIBUTE_TYPE, 0);
    if (type < ONNX_FLOAT || type > ONNX_STRINGS) return;
    a->type = (onnx_attribute_type)type;
    uint32_t field = (uint32_t)type + 1;
    switch (a->type) {
    case ONNX_FLOAT:
    case ONNX_FLOATS: read_numbers(r, message, field, true, a); break;
    case ONNX_INT:
    case ONNX_INTS: read_numbers(r, message, field, false, a); break;
    case ONNX_STRING:
    case ONNX_STRINGS: read_strings(r, message, field, a); break;
    case ONNX_TENSOR:
        a->tensor = allocate(r, 1, sizeof *a->tensor);
        if (a->tensor) onnx_read_tensor(r, onnx_wire_bytes(&r->wire, message, field), owner, a->tensor);
        break;
    case ONNX_GRAPH:
        a->graph = allocate(r, 1, sizeof *a->graph);
        if (a->graph) read_graph(r, onnx_wire_bytes(&r->wire, message, field), a->graph);
        break;
    }
}

static onnx_attribute *read_attributes(onnx_reader *r, wire_span message, uint32_t number, const char *owner,
                                       size_t *count) {
    onnx_attribute *list =
        allocate_list(r, message, number, sizeof *list, ONNX_MAX_ATTRIBUTES, "attributes in a node", count);
    wire_span attribute;
    for (size_t i = 0; i < *count && onnx_wire_next(&r->wire, &message, number, &attribute); i++)
        read_attribute(r, attribute, owner, &list[i]);
    return list;
}

static onnx_name *read_names(onnx_reader *r, wire_span message, uint32_t number, size_t *count) {
    onnx_name *names =
        allocate_list(r, message, number, sizeof *names, ONNX_MAX_PORTS, "inputs or outputs in a node", count);
    wire_span name;
    for (size_t i = 0; i < *count && onnx_wire_next(&r->wire, &message, number, &name); i++)
        names[i] = (onnx_name){keep_name(r, name), ONNX_NO_SLOT};
    return names;
}

static void read_node(onnx_reader *r, wire_span message, onnx_node *n) {
    n->name = onnx_read_string(r, message, NODE_NAME);
    n->type = onnx_read_string(r, message, NODE_TYPE);
    n->domain = read_domain(r, message, NODE_DOMAIN);
    n->overload = onnx_read_string(r, message, NODE_OVERLOAD);
    n->inputs = read_names(r, message, NODE_INPUTS, &n->input_count);
    n->outputs = read_names(r, message, NODE_OUTPUTS, &n->output_count);
    if (r->wire.failed) return;
    const char *owner = n->output_count ? n->outputs[0].text : "";
    n->attributes = read_attributes(r, message, NODE_ATTRIBUTES, owner, &n->attribute_count);
    if (!r->wire.failed && !n->type[0])
        onnx_reader_ok(
            r, onnx_refuse(TY_ERROR_FORMAT, "the node at byte %td has no operator", message.at - r->wire.start));
}

static void read_nodes(onnx_reader *r, wire_span message, uint32_t number, onnx_graph *g) {
    g->nodes = allocate_list(r, message, number, sizeof *g->nodes, ONNX_MAX_NODES, "nodes in a graph", &g->node_count);
    wire_span node;
    for (size_t i = 0; i < g->node_count && onnx_wire_next(&r->wire, &message, number, &node); i++)
        read_node(r, node, &g->nodes[i]);
}

static void read_graph(onnx_reader *r, wire_span message, onnx_graph *g) {
    if (++r->depth > ONNX_MAX_DEPTH && !r->wire.failed)
        onnx_reader_ok(r, onnx_refuse(TY_ERROR_FORMAT, "its graphs nest more than %d deep", ONNX_MAX_DEPTH));
    if (onnx_wire_count(&r->wire, message, GRAPH_SPARSE)) onnx_note_unsupported(r->model, "sparse tensors");
    g->inputs = read_ports(r, message, GRAPH_INPUTS, false, &g->input_count);
    g->outputs = read_ports(r, message, GRAPH_OUTPUTS, false, &g->output_count);
    g->initializers = allocate_list(r, message, GRAPH_INITIALIZERS, sizeof *g->initializers, ONNX_MAX_NODES,
                                    "initializers in a graph", &g->initializer_count);
    wire_span rest = message, tensor;
    for (size_t i = 0; i < g->initializer_count && onnx_wire_next(&r->wire, &rest, GRAPH_INITIALIZERS, &tensor); i++) {
        g->initializers[i].is_initializer = true;
        onnx_read_tensor(r, tensor, "", &g->initializers[i]);
    }
    read_nodes(r, message, GRAPH_NODES, g);
    r->depth--;
}

static void read_opsets(onnx_reader *r, wire_span message, uint32_t number, onnx_function *f) {
    f->opsets = allocate_list(r, message, number, sizeof *f->opsets, ONNX_MAX_ATTRIBUTES, "opsets", &f->opset_count);
    wire_span opset;
    for (size_t i = 0; i < f->opset_count && onnx_wire_next(&r->wire, &message, number, &opset); i++)
        f->opsets[i] =
            (onnx_opset){read_domain(r, opset, OPSET_DOMAIN), onnx_wire_integer(&r->wire, opset, OPSET_VERSION, 0)};
}

static void read_function(onnx_reader *r, wire_span message, onnx_function *f) {
    f->name = onnx_read_string(r, message, FUNCTION_NAME);
    f->domain = read_domain(r, message, FUNCTION_DOMAIN);
    f->overload = onnx_read_string(r, message, FUNCTION_OVERLOAD);
    f->graph.inputs = read_ports(r, message, FUNCTION_INPUTS, true, &f->graph.input_count);
    f->graph.outputs = read_ports(r, message, FUNCTION_OUTPUTS, true, &f->graph.output_count);
    f->defaults = read_attributes(r, message, FUNCTION_DEFAULTS, f->name, &f->default_count);
    read_opsets(r, message, FUNCTION_OPSETS, f);
    read_nodes(r, message, FUNCTION_NODES, &f->graph);
}

/* What people take for a model, by its first bytes. No model begins so. */
static bool check_kind(wire_span file) {
    static const struct {
        size_t offset;
        const char *start, *description;
    } kinds[] = {{0, "version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"},
                 {0, "<", "a web page, perhaps the error page of a failed download"},
                 {0, "{", "JSON, or another text; Tarry reads the binary form"},
                 {0, "PK\x03\x04", "a zip archive, such as torch.save writes"},
                 {0, "\x1f\x8b", "compressed with gzip"},
                 {0, "GGUF", "a GGUF file"},
                 {4, "ORTM", "in ONNX Runtime's own format"}};
    if (wire_size(file) == 0) return onnx_refuse(TY_ERROR_FORMAT, "not an ONNX model: it is empty");
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t length = strlen(kinds[i].start);
        if (wire_size(file) >= kinds[i].offset + length &&
            memcmp(file.at + kinds[i].offset, kinds[i].start, length) == 0)
            return onnx_refuse(TY_ERROR_FORMAT, "not an ONNX model: it is %s", kinds[i].description);
    }
    return true;
}

static bool read_model(onnx_reader *r, wire_span file) {
    onnx_model *m = r->model;
    wire_span graph = onnx_wire_bytes(&r->wire, file, MODEL_GRAPH), function;
    read_opsets(r, file, MODEL_OPSETS, &m->main);
    if (r->wire.failed) return false;
    if (!graph.at || m->main.opset_count == 0)
        return onnx_refuse(TY_ERROR_FORMAT, "it is cut off, or is no ONNX model: it has no %s",
                           graph.at ? "opset" : "graph");
    read_graph(r, graph, &m->main.graph);
    m->functions =
        allocate_list(r, file, MODEL_FUNCTIONS, sizeof *m->functions, ONNX_MAX_PORTS, "functions", &m->function_count);
    for (size_t i = 0; i < m->function_count && onnx_wire_next(&r->wire, &file, MODEL_FUNCTIONS, &function); i++)
        read_function(r, function, &m->functions[i]);
    return !r->wire.failed;
}

bool onnx_read(onnx_model *m, const char *path, const ty_mapping *mapping, bool copy) {
    size_t size;
    const uint8_t *start = ty_mapping_data(mapping, &size);
    wire_span file = {start, start ? start + size : NULL};
    onnx_reader r = {.wire = {file.at, file.end, false},
                     .model = m,
                     .file = {.path = path, .mapping = (ty_mapping *)mapping},
                     .copy = copy,
                     .last_tensor = &m->tensors};
    bool ok = check_kind(file) && read_model(&r, file);
    onnx_close_external(&r);
    return ok;
}
