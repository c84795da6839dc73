/* Matching named tensors with a file's. Every name is checked, and every value is read, before any tensor changes. */
#include "frontend/formats/state.h"

#include "frontend/formats/file.h"
#include "frontend/tensor/tensor.h"

#include <string.h>
#include <tarry/tensor.h>

const char *state_join(state *s, const char *first, const char *second) {
    size_t size = strlen(first) + strlen(second) + 1;
    char *joined = ARENA_NEW(&s->memory, char, size);
    if (joined) snprintf(joined, size, "%s%s", first, second);
    return joined;
}

ty_status state_add(state *s, const char *prefix, const char *name, ty_tensor *tensor) {
    state_item item = {state_join(s, prefix, name), tensor};
    if (!item.name || !LIST_PUSH_IN(&s->memory, &s->items, item)) return error_status();
    ty_retain(tensor);
    return TY_OK;
}

typedef struct collector {
    state *state;
    const char *prefix;
} collector;

static ty_status collect(const ty_module_entry *entry, void *user) {
    collector *into = user;
    return state_add(into->state, into->prefix, entry->name, entry->tensor);
}

ty_status state_add_module(state *s, const char *prefix, ty_module *m) {
    if (!call_has_module(m, "module")) return error_status();
    return ty_module_visit(m, TY_ENTRY_PARAMETER | TY_ENTRY_BUFFER, collect, &(collector){s, prefix});
}

void state_free(state *s) {
    for (size_t i = 0; i < s->items.count; i++) ty_release(s->items.at[i].tensor);
    arena_free(&s->memory);
}

ty_status state_save(call *c, state *s, const char *path, const ty_metadata *ours, const ty_metadata *metadata,
                     size_t metadata_count) {
    if (metadata_count > 0 && !metadata)
        return error_set(TY_ERROR_ARGUMENT, "the metadata is NULL, but its count is %zu", metadata_count);
    size_t count = s->items.count;
    size_t our_count = ours ? 1 : 0;
    ty_tensor **tensors = ARENA_NEW(&s->memory, ty_tensor *, count);
    safetensors_item *items = ARENA_NEW(&s->memory, safetensors_item, count);
    ty_metadata *notes = ARENA_NEW(&s->memory, ty_metadata, our_count + metadata_count);
    if (s->memory.failed) return error_status();

    if (ours) notes[0] = *ours;
    for (size_t i = 0; i < metadata_count; i++) notes[our_count + i] = metadata[i];
    for (size_t i = 0; i < count; i++) tensors[i] = s->items.at[i].tensor;
    TRY(ty_eval(tensors, count));
    for (size_t i = 0; i < count; i++) {
        items[i] = (safetensors_item){s->items.at[i].name, call_input(c, tensors[i])};
        if (!items[i].value) return error_status();
    }
    return safetensors_write(path, items, count, notes, our_count + metadata_count);
}

/* The names of one kind of mismatch. As many are listed as leave room in a message for the other kinds. */
typedef struct mismatches {
    size_t count, listed, length;
    char text[480];
} mismatches;

static void mismatches_add(mismatches *m, const char *name, const char *detail) {
    if (m->listed < m->count++) return;
    size_t room = sizeof m->text - m->length;
    int length = snprintf(m->text + m->length, room, "%s%s%s", m->listed ? ", " : "", file_quote(name).text, detail);
    if ((size_t)length >= room) return;
    m->length += (size_t)length;
    m->listed++;
}

static void mismatches_print(text *out, const mismatches *m, const char *kind) {
    if (m->count == 0) return;
    text_printf(out, "%s%zu %s: %.*s", out->length ? "; " : "", m->count, kind, (int)m->length, m->text);
    if (m->listed < m->count) text_printf(out, " and %zu more", m->count - m->listed);
}

typedef struct loader {
    state *state;
    const ty_safetensors *file;
    bool *claimed; /* for each of the file's entries, whether the state has its name */
    table sources; /* from a tensor's address to the number of the entry that it is read from */
    mismatches missing, unexpected, misshapen, untied;
} loader;

static bool same_contents(const safetensors_entry *a, const safetensors_entry *b) {
    return a->dtype == b->dtype && a->bytes == b->bytes &&
           memcmp((const char *)a->mapping->data + a->offset, (const char *)b->mapping->data + b->offset, a->bytes) ==
               0;
}

static ty_status match_item(loader *l, const state_item *item) {
    const safetensors_entry *entry = safetensors_find(l->file, item->name);
    if (!entry) return TY_OK;
    int64_t number = entry - l->file->entries.at;
    l->claimed[number] = true;
    const int64_t *source = table_insert(&l->sources, &item->tensor, sizeof(ty_tensor *), number);
    if (!source) return error_status();

    ty_dims shape = tensor_layout(item->tensor).shape;
    char detail[sizeof l->misshapen.text / 2];
    if (!shape_equal(&shape, &entry->shape)) {
        snprintf(detail, sizeof detail, " is %.100s but should be %.100s", shape_name(&entry->shape).text,
                 shape_name(&shape).text);
        mismatches_add(&l->misshapen, item->name, detail);
    } else if (*source != number && !same_contents(entry, &l->file->entries.at[*source])) {
        snprintf(detail, sizeof detail, " from %s", file_quote(l->file->entries.at[*source].name).text);
        mismatches_add(&l->untied, item->name, detail);
    }
    return TY_OK;
}

/* A glob match that backtracks only to the latest '*', so the time is at most the product of the lengths. */
static bool matches_pattern(const char *name, const char *pattern) {
    const char *after_star = NULL;
    const char *resume = NULL;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resume = name;
        } else if (*pattern == *name) {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++resume;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

static bool may_be_left(const char *name, const state_policy *policy) {
    size_t section_length = strlen(policy->section);
    if (policy->allow_unexpected || strncmp(name, policy->section, section_length) != 0) return true;
    for (size_t i = 0; i < policy->ignore_count; i++)
        if (matches_pattern(name + section_length, policy->ignore[i])) return true;
    return false;
}

static ty_status report_mismatches(const loader *l) {
    text report = {0};
    mismatches_print(&report, &l->missing, "missing");
    mismatches_print(&report, &l->unexpected, "unexpected");
    mismatches_print(&report, &l->misshapen, "misshapen");
    mismatches_print(&report, &l->untied, "tied here but different in the file");
    ty_status status = report.failed ? error_status() : TY_OK;
    if (status == TY_OK && report.length > 0)
        status = error_set(TY_ERROR_FORMAT, "its tensors do not match: %s", report.bytes);
    text_free(&report);
    return status;
}

static ty_status match_names(loader *l, const state_policy *policy) {
    const state_item *items = l->state->items.at;
    for (size_t i = 0; i < l->state->items.count; i++) TRY(match_item(l, &items[i]));
    for (size_t i = 0; i < l->state->items.count; i++)
        if (!policy->allow_missing && !table_find(&l->sources, &items[i].tensor, sizeof(ty_tensor *)))
            mismatches_add(&l->missing, items[i].name, "");
    for (size_t i = 0; i < l->file->entries.count; i++) {
        const char *name = l->file->entries.at[i].name;
        if (!l->claimed[i] && !may_be_left(name, policy)) mismatches_add(&l->unexpected, name, "");
    }
    return report_mismatches(l);
}

/* The entry's values in the tensor's dtype and on its backend. A counter that is on no backend stays so. */
static node *read_for(const ty_tensor *tensor, const safetensors_entry *entry) {
    ty_backend backend = ty_backend_of(tensor);
    node *value = backend == TY_BACKEND_ANY && entry->shape.rank == 0
                      ? node_scalar(scalar_load((const char *)entry->mapping->data + entry->offset, entry->dtype),
                                    &entry->shape, entry->dtype)
                      : file_copy_node(entry->mapping, entry->offset, &entry->shape, entry->dtype, backend);
    return node_cast(value, ty_dtype_of(tensor));
}

static ty_status commit_matches(call *c, loader *l) {
    state *s = l->state;
    ty_tensor **tensors = ARENA_NEW(&s->memory, ty_tensor *, s->items.count);
    node **values = ARENA_NEW(&s->memory, node *, s->items.count);
    if (s->memory.failed) return error_status();
    size_t count = 0;
    for (size_t i = 0; i < s->items.count; i++) {
        const state_item *item = &s->items.at[i];
        const int64_t *source = table_find(&l->sources, &item->tensor, sizeof(ty_tensor *));
        if (!source || strcmp(l->file->entries.at[*source].name, item->name) != 0) continue;
        tensors[count] = item->tensor;
        values[count] = read_for(item->tensor, &l->file->entries.at[*source]);
        if (!values[count++]) return error_status();
    }
    return tensor_commit(c, tensors, values, count, false);
}

ty_status state_load(call *c, state *s, const ty_safetensors *file, const state_policy *policy) {
    loader l = {.state = s, .file = file, .claimed = ARENA_NEW(&s->memory, bool, file->entries.count)};
    ty_status status = l.claimed ? match_names(&l, policy) : error_status();
    if (status == TY_OK) status = commit_matches(c, &l);
    table_free(&l.sources);
    return status == TY_OK ? TY_OK : file_blame(file->path);
}
