/* A graph's signature: its dynamic axes, inputs, outputs and captured tensors. */
#include "frontend/formats/saved/saved_graph.h"

#include "frontend/formats/file.h"
#include "frontend/formats/saved/field.h"
#include "frontend/formats/saved/schema.h"
#include "runtime/host_check.h"

#include <string.h>
#include <tarry/tensor.h>

enum { RECOMPUTATION_VERSION = 2 }; /* the first with "memory_budget" and "recomputed" */

static const struct {
    const char *list, *entry, *members;
} role_names[ROLE_COUNT] = {[TY_ROLE_INPUT] = {"inputs", "input", "name dtype shape number becomes"},
                            [TY_ROLE_OUTPUT] = {"outputs", "output", "name value"},
                            [TY_ROLE_CAPTURED] = {"tensors", "tensor", "name dtype shape number becomes"}};

saved_graph_tensor *saved_graph_leaf(const saved_graph *b, size_t number) {
    size_t inputs = b->counts[TY_ROLE_INPUT];
    return number < inputs ? &b->tensors[TY_ROLE_INPUT][number] : &b->tensors[TY_ROLE_CAPTURED][number - inputs];
}

/* Gives its name. */
static const char *open_entry(const json_t *entry, const char *members, table *taken) {
    const char *name = field_check_keys(entry, members) ? field_string(entry, "name", SAVED_GRAPH_MAX_NAME) : NULL;
    int64_t *uses = name ? table_insert(taken, name, strlen(name) + 1, 0) : NULL;
    if (!uses) return NULL;
    return ++*uses == 1 ? name : error_null(TY_ERROR_FORMAT, "the name %s is given twice", file_quote(name).text);
}

static bool read_axes(saved_graph *b) {
    const json_t *axes = field_array(b->graph, "axes", SAVED_GRAPH_MAX_AXES);
    b->axis_count = json_array_size(axes);
    table taken = {0};
    bool ok = axes != NULL;
    for (size_t i = 0; ok && i < b->axis_count; i++) {
        const json_t *axis = json_array_get(axes, i);
        b->axis_names[i] = open_entry(axis, "name max", &taken);
        ok = (b->axis_names[i] && field_integer(axis, "max", 1, HOST_CHECK_SIZE_LIMIT, &b->axis_bounds[i])) ||
             field_blame("axis", i);
    }
    table_free(&taken);
    return ok;
}

static bool read_extent(const saved_graph *b, const json_t *extent, saved_graph_tensor *t, int position) {
    t->axes[position] = -1;
    t->info.shape.at[position] = json_integer_value(extent);
    if (json_is_integer(extent)) return true;
    for (size_t i = 0; json_is_string(extent) && i < b->axis_count; i++) {
        if (strcmp(json_string_value(extent), b->axis_names[i]) != 0) continue;
        t->axes[position] = (int8_t)i;
        t->info.dynamic[position] = b->axis_names[i];
        t->info.shape.at[position] = b->axis_bounds[i];
        return true;
    }
    return error_false(TY_ERROR_FORMAT, "extent %d is neither an integer nor the name of a dynamic axis", position);
}

static bool read_leaf(const saved_graph *b, const json_t *entry, ty_role role, saved_graph_tensor *t) {
    const json_t *shape = field_array(entry, "shape", TY_MAX_RANK);
    if (!shape || !field_dtype(entry, &t->info.dtype) || !field_flag(entry, "number", &t->info.number)) return false;
    t->info.shape.rank = (int)json_array_size(shape);
    t->value = json_object_get(entry, "becomes");
    t->info.written = t->value != NULL;
    for (int i = 0; i < t->info.shape.rank; i++) {
        if (!read_extent(b, json_array_get(shape, (size_t)i), t, i)) return false;
        if (t->info.number && (t->axes[i] >= 0 || t->info.shape.at[i] != 1))
            return error_false(TY_ERROR_FORMAT, "a number must have one element");
        if (t->axes[i] >= 0 && role != TY_ROLE_INPUT)
            return error_false(TY_ERROR_FORMAT, "only an input can have a dynamic axis");
    }
    size_t bytes;
    return file_tensor_bytes(&t->info.shape, t->info.dtype, &bytes);
}

static bool read_tensors(saved_graph *b, ty_role role) {
    const json_t *entries = field_array(b->graph, role_names[role].list, SAVED_GRAPH_MAX_TENSORS);
    b->tensors[role] = entries ? ARENA_NEW(&b->arena, saved_graph_tensor, json_array_size(entries)) : NULL;
    if (!b->tensors[role]) return false;
    b->counts[role] = json_array_size(entries);
    table taken = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < b->counts[role]; i++) {
        const json_t *entry = json_array_get(entries, i);
        saved_graph_tensor *t = &b->tensors[role][i];
        t->info.name = open_entry(entry, role_names[role].members, &taken);
        t->value = json_object_get(entry, "value");
        ok = (t->info.name && (role == TY_ROLE_OUTPUT || read_leaf(b, entry, role, t))) ||
             field_blame(role_names[role].entry, i);
    }
    table_free(&taken);
    return ok;
}

/* Axes are listed in the order of their first use, so each has an input that gives its extent. */
static bool check_axis_uses(const saved_graph *b) {
    size_t used = 0, uses = 0;
    bool ordered = true;
    for (size_t i = 0; i < b->counts[TY_ROLE_INPUT]; i++) {
        const saved_graph_tensor *t = &b->tensors[TY_ROLE_INPUT][i];
        for (int j = 0; j < t->info.shape.rank; j++) {
            ordered &= t->axes[j] <= (int)used;
            used += t->axes[j] == (int)used;
            uses += t->axes[j] >= 0;
        }
    }
    if (uses > SAVED_GRAPH_MAX_AXIS_USES)
        return error_false(TY_ERROR_FORMAT, "the inputs have %zu dynamic extents, but the limit is %d", uses,
                           SAVED_GRAPH_MAX_AXIS_USES);
    return (ordered && used == b->axis_count) ||
           error_false(TY_ERROR_FORMAT, "'axes' must list the inputs' dynamic axes in the order of their first use");
}

saved_graph *saved_graph_new(json_t *root) {
    saved_graph *b = root ? memory_zeroed(1, sizeof *b) : NULL;
    if (!b) {
        json_decref(root);
        return NULL;
    }
    b->graph = root;
    bool ok = field_check_keys(root, "axes inputs outputs tensors steps memory_budget") && read_axes(b);
    if (ok && json_object_get(root, "memory_budget"))
        ok = field_integer(root, "memory_budget", 1, INT64_MAX, &b->memory_budget);
    for (ty_role role = TY_ROLE_INPUT; ok && role <= TY_ROLE_CAPTURED; role++) ok = read_tensors(b, role);
    if (ok && check_axis_uses(b)) return b;
    saved_graph_free(b);
    return NULL;
}

void saved_graph_free(saved_graph *b) {
    if (!b) return;
    for (size_t i = 0; i < b->counts[TY_ROLE_CAPTURED]; i++) ty_release(b->tensors[TY_ROLE_CAPTURED][i].tensor);
    json_decref(b->graph);
    arena_free(&b->arena);
    memory_free(b);
}

bool saved_graph_set_memory_budget(saved_graph *b, int64_t bytes) {
    if (bytes == b->memory_budget) return true;
    if (bytes == 0) json_object_del(b->graph, "memory_budget");
    if (bytes != 0 && json_object_set_new(b->graph, "memory_budget", json_integer(bytes)) != 0) {
        document_out_of_memory();
        return false;
    }
    b->memory_budget = bytes;
    return true;
}

int saved_graph_version(const saved_graph *b) {
    const json_t *steps = json_object_get(b->graph, "steps");
    int version = b->memory_budget ? RECOMPUTATION_VERSION : 1;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(steps, i), "op"));
        schema s;
        if (name && schema_find(name, &s) && s.since > version) version = s.since;
        if (json_object_get(json_array_get(steps, i), "recomputed") && version < RECOMPUTATION_VERSION)
            version = RECOMPUTATION_VERSION;
    }
    return version;
}

static const char *formula_of(saved_graph *b, sym extent) {
    if (sym_last_slot(extent) >= (int)b->axis_count) return "?";
    text formula = {0};
    sym_print_named(&formula, extent, b->axis_names);
    const char *kept = formula.failed ? NULL : arena_copy(&b->arena, formula.bytes, formula.length + 1, 1);
    text_free(&formula);
    return kept;
}

bool saved_graph_describe_outputs(saved_graph *b, node *const *outputs) {
    for (size_t i = 0; i < b->counts[TY_ROLE_OUTPUT]; i++) {
        ty_tensor_info *info = &b->tensors[TY_ROLE_OUTPUT][i].info;
        info->dtype = outputs[i]->dtype;
        info->shape.rank = outputs[i]->rank;
        for (int j = 0; j < info->shape.rank; j++) {
            sym extent = outputs[i]->extents[j];
            info->shape.at[j] = sym_high(extent);
            if (sym_is_constant(extent)) continue;
            info->dynamic[j] = formula_of(b, extent);
            if (!info->dynamic[j]) return false;
        }
    }
    return true;
}

bool saved_graph_trains(const saved_graph *b) {
    for (size_t i = b->counts[TY_ROLE_INPUT]; i < saved_graph_leaf_count(b); i++) {
        const ty_tensor_info *info = &saved_graph_leaf(b, i)->info;
        if (info->written && (strstr(info->name, "_grad") || strstr(info->name, "optimizer."))) return true;
    }
    return false;
}
