/* The header of an exported function. A file's names reach it only as identifiers behind a prefix, and as comments. */
#include "frontend/formats/saved/display.h"
#include "frontend/formats/saved/export.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_IDENTIFIER = 64 };

typedef struct c_header {
    text *out;
    exporter *exporter;
    const saved_graph *saved_graph;
    const routine *routine;
    const char *macro; /* the routine's name in capitals */
    const char **pointers, **axes;
    table taken;
} c_header;

static bool is_letter_or_digit(char c) { return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); }

void export_print_identifier(text *out, const char *name) {
    for (size_t i = 0; name[i] && i < MAX_IDENTIFIER; i++) {
        bool after_gap = out->length > 0 && out->bytes[out->length - 1] == '_';
        if (is_letter_or_digit(name[i]) || !after_gap)
            text_append(out, is_letter_or_digit(name[i]) ? name + i : "_", 1);
    }
}

static const char *keep(const c_header *h, text *made) {
    const char *kept = made->failed ? NULL : arena_copy(&h->exporter->arena, made->bytes, made->length + 1, 1);
    text_free(made);
    h->out->failed |= !kept;
    return kept ? kept : "";
}

static const char *new_identifier(c_header *h, const char *prefix, const char *name) {
    text made = {0};
    text_printf(&made, "%s", prefix);
    export_print_identifier(&made, name);
    while (!made.failed && table_find(&h->taken, made.bytes, made.length)) text_printf(&made, "%zu", h->taken.count);
    made.failed = made.failed || !table_insert(&h->taken, made.bytes, made.length, 0);
    return keep(h, &made);
}

static const char *in_capitals(const c_header *h, const char *name) {
    text made = {0};
    text_printf(&made, "%s", name);
    for (size_t i = 0; i < made.length; i++)
        if (made.bytes[i] >= 'a' && made.bytes[i] <= 'z') made.bytes[i] = (char)(made.bytes[i] - 'a' + 'A');
    return keep(h, &made);
}

/* Prints the lines with NAME and name for the routine's own. */
static void print_lines(const c_header *h, const char *lines) {
    for (const char *mark = strchr(lines, '$'); mark; mark = strchr(lines, '$')) {
        text_printf(h->out, "%.*s%s", (int)(mark - lines), lines, mark[1] == 'N' ? h->macro : h->routine->name);
        lines = mark + strlen("$name");
    }
    text_printf(h->out, "%s", lines);
}

static size_t tensor_count(const c_header *h) {
    return h->saved_graph->counts[TY_ROLE_INPUT] + h->saved_graph->counts[TY_ROLE_OUTPUT];
}

/* The inputs and then the outputs. */
static const ty_tensor_info *tensor_at(const c_header *h, size_t i) {
    size_t inputs = h->saved_graph->counts[TY_ROLE_INPUT];
    return &h->saved_graph->tensors[i < inputs ? TY_ROLE_INPUT : TY_ROLE_OUTPUT][i < inputs ? i : i - inputs].info;
}

static void name_parameters(c_header *h) {
    const saved_graph *b = h->saved_graph;
    size_t inputs = b->counts[TY_ROLE_INPUT], next = 0;
    for (; next < tensor_count(h); next++)
        h->pointers[next] = new_identifier(h, next < inputs ? "in_" : "out_", tensor_at(h, next)->name);
    for (size_t i = 0; i < b->counts[TY_ROLE_OUTPUT]; i++)
        if (h->exporter->reports_shape[i])
            h->pointers[next++] = new_identifier(h, "shape_", tensor_at(h, inputs + i)->name);
    for (size_t i = 0; i < b->axis_count; i++) h->axes[i] = new_identifier(h, "n_", b->axis_names[i]);
}

static void print_opening(const c_header *h, const char *machine) {
    print_lines(h, "/* $name: a function exported by Tarry. Link its object file, and -lm.\n");
    text_printf(h->out, " * Its code is for %s, and needs a CPU with all of that one's features. */\n", machine);
    print_lines(
        h,
        "#ifndef $NAME_EXPORTED_H\n#define $NAME_EXPORTED_H\n\n"
        "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n\n"
        "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
        "enum {\n    $NAME_SUCCESS = 0,\n"
        "    $NAME_ERROR_ARGUMENT = 1, /* bad memory or threads, or a value that an op refuses */\n"
        "    $NAME_ERROR_SHAPE = 2,    /* a dynamic extent is negative or above its bound */\n"
        "    $NAME_ERROR_INDEX = 4     /* an index, a position or a length is out of range */\n};\n\n"
        "/* The caller's threads. `run` calls task(context, i) once for each i from 0 to count - 1, at once or in\n"
        " * any order, and returns when all have returned. Results do not depend on the count, which is 1 to 1024. */\n"
        "typedef struct $name_threads {\n    int count;\n"
        "    void (*run)(void (*task)(void *context, int i), void *context, void *user);\n"
        "    void *user;\n} $name_threads;\n\n");
}

static void print_bounds(c_header *h) {
    for (size_t i = 0; i < h->saved_graph->axis_count; i++) {
        const char *macro = new_identifier(h, "MAX_", in_capitals(h, h->saved_graph->axis_names[i]));
        text_printf(h->out, "#define %s_%s %" PRId64 "\n", h->macro, macro, h->saved_graph->axis_bounds[i]);
    }
    if (h->saved_graph->axis_count) text_printf(h->out, "\n");
}

static void print_weights(const c_header *h) {
    print_lines(
        h, "/* The size of the file of weights. Read or map it whole, aligned as by malloc; it is never written. */\n");
    text_printf(h->out, "#define %s_WEIGHTS_BYTES %" PRId64 "\n\n", h->macro, h->routine->weights_bytes);
}

static void print_state(c_header *h) {
    print_lines(
        h, "/* The state holds the tensors that calls write, at these byte offsets. Align it as malloc does. */\n");
    text_printf(h->out, "#define %s_STATE_BYTES %" PRId64 "\n", h->macro, h->routine->state_bytes);
    for (size_t i = h->saved_graph->counts[TY_ROLE_INPUT]; i < saved_graph_leaf_count(h->saved_graph); i++) {
        const ty_tensor_info *info = &saved_graph_leaf(h->saved_graph, i)->info;
        if (!info->written) continue;
        const char *macro = new_identifier(h, "AT_", in_capitals(h, info->name));
        text_printf(h->out, "#define %s_%s %" PRId64 " /* ", h->macro, macro, h->exporter->leaves[i].offset);
        display_type(h->out, info);
        text_printf(h->out, " */\n");
    }
    print_lines(h, "\n/* Gives the state the values that it had at the export. */\nint $name_state_init(void *state");
    text_printf(h->out, "%s);\n\n", h->routine->embeds_weights ? "" : ", const void *weights");
}

static void print_workspace_bytes(const c_header *h) {
    print_lines(
        h,
        "/* The workspace that a call with these extents and this many threads needs, or 0 if one is out of range. */\n"
        "size_t $name_workspace_bytes(");
    for (size_t i = 0; i < h->saved_graph->axis_count; i++) text_printf(h->out, "int64_t %s, ", h->axes[i]);
    text_printf(h->out, "int threads);\n\n");
}

static void print_pointer(const c_header *h, size_t i) {
    if (i >= tensor_count(h)) {
        text_printf(h->out, "    int64_t *%s, /* NULL, or receives that output's extents */\n", h->pointers[i]);
        return;
    }
    const ty_tensor_info *info = tensor_at(h, i);
    bool read_only = i < h->saved_graph->counts[TY_ROLE_INPUT] && !info->written;
    text_printf(h->out, "    %s%s *%s, /* ", read_only ? "const " : "", dtype_names_of(info->dtype)->c, h->pointers[i]);
    display_type(h->out, info);
    text_printf(h->out, "%s */\n", info->written ? ", read and written" : "");
}

static void print_run(const c_header *h) {
    print_lines(
        h, "/* Runs the function. Tensors are dense and row-major, f16 and bf16 are their bits, and what is written "
           "may not\n"
           " * overlap anything else. An output needs room for its extents, and for the bound of any shown as \"?\".\n"
           " * It allocates nothing and keeps nothing, so calls that write to different memory may run at once.\n"
           " * After an error only the outputs and the workspace may have changed. */\n"
           "int $name_run(\n");
    for (size_t i = 0; i < (size_t)h->routine->pointer_count; i++) print_pointer(h, i);
    for (size_t i = 0; i < h->saved_graph->axis_count; i++)
        text_printf(h->out, "    int64_t %s, /* 0 to %" PRId64 " */\n", h->axes[i], h->saved_graph->axis_bounds[i]);
    if (h->routine->state_bytes) text_printf(h->out, "    void *state,\n");
    if (!h->routine->embeds_weights) text_printf(h->out, "    const void *weights,\n");
    print_lines(h, "    void *workspace, /* with any contents and any alignment */\n    size_t workspace_bytes,\n"
                   "    const $name_threads *threads /* NULL for the calling thread alone */);\n\n"
                   "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}

void export_print_header(text *out, exporter *x, const char *machine) {
    c_header h = {.out = out, .exporter = x, .saved_graph = x->run.saved_graph, .routine = &x->routine};
    h.macro = in_capitals(&h, x->routine.name);
    h.pointers = ARENA_NEW(&x->arena, const char *, x->routine.pointer_count);
    h.axes = ARENA_NEW(&x->arena, const char *, x->routine.axis_count);
    out->failed |= x->arena.failed;
    if (out->failed) return;
    name_parameters(&h);
    print_opening(&h, machine);
    print_bounds(&h);
    if (!x->routine.embeds_weights) print_weights(&h);
    if (x->routine.state_bytes) print_state(&h);
    print_workspace_bytes(&h);
    print_run(&h);
    table_free(&h.taken);
}
