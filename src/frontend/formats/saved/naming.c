#include "frontend/formats/saved/naming.h"

#include "frontend/tensor/handle.h"

#include <string.h>
#include <tarry/optim.h>
#include <tarry/random.h>

const char *naming_new(naming *n, const char *stem, const char *ending) {
    text name = {0};
    text_printf(&name, "%s%s", stem, ending);
    while (!name.failed && table_find(&n->taken, name.bytes, name.length)) text_append(&name, "_", 1);
    bool taken = !name.failed && table_insert(&n->taken, name.bytes, name.length, 0);
    const char *kept = taken ? arena_copy(&n->strings, name.bytes, name.length + 1, 1) : NULL;
    text_free(&name);
    return kept;
}

typedef struct section {
    naming *naming;
    const char *prefix;
} section;

static ty_status name_entry(const ty_module_entry *entry, void *user) {
    const section *s = user;
    const char *name = naming_new(s->naming, s->prefix, entry->name);
    if (!name) return error_status();
    const ty_tensor *t = entry->tensor;
    if (!t->whole && t->growing_axis < 0) return TY_OK;
    bool added = table_insert(&s->naming->of_cell, (const void *)&t->cell, sizeof(cell *), (intptr_t)name);
    return added ? TY_OK : error_status();
}

ty_status naming_add_module(naming *n, const char *prefix, ty_module *m) {
    return ty_module_visit(m, TY_ENTRY_PARAMETER | TY_ENTRY_BUFFER, name_entry, &(section){n, prefix});
}

ty_status naming_add_options(naming *n, const naming_options *options) {
    if (options->module) TRY(naming_add_module(n, "", options->module));
    if (options->optimizer) TRY(naming_add_module(n, "optimizer.", ty_optimizer_state(options->optimizer)));
    ty_module *generator_state = ty_generator_state(options->generator);
    return generator_state ? naming_add_module(n, "generator.", generator_state) : error_status();
}

const char *naming_of_cell(const naming *n, const cell *c) {
    const int64_t *known = table_find(&n->of_cell, (const void *)&c, sizeof(cell *));
    const char *name = NULL;
    if (known) memcpy((void *)&name, known, sizeof name);
    return name;
}

void naming_free(naming *n) {
    table_free(&n->of_cell);
    table_free(&n->taken);
    arena_free(&n->strings);
}
