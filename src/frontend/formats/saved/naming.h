/* The names of a function's tensors: those that the caller gives, and numbered ones for the rest. */
#ifndef TARRY_FRONTEND_FORMATS_SAVED_NAMING_H
#define TARRY_FRONTEND_FORMATS_SAVED_NAMING_H

#include "base/memory.h"
#include "base/table.h"
#include "frontend/tensor/cell.h"

#include <tarry/export.h>

/* What the options of saving and of exporting have in common. */
typedef struct naming_options {
    ty_module *module;
    ty_optimizer *optimizer;
    ty_generator *generator;
    const char *const *inputs, *const *outputs;
    size_t input_count, output_count;
} naming_options;

#define NAMING_OPTIONS(o)                                                                                              \
    ((naming_options){(o).module, (o).optimizer, (o).generator, (o).input_names, (o).output_names, (o).input_count,    \
                      (o).output_count})

/* Zeroed at first. Its names last until it is freed. */
typedef struct naming {
    arena strings;
    table of_cell, taken;
} naming;

/* Takes the module's dotted names, after the prefix. A tied tensor gets its first name, and a view gets none. */
ty_status naming_add_module(naming *n, const char *prefix, ty_module *m);
/* The same for the module, the optimiser and the generator of the options, named as in a checkpoint. */
ty_status naming_add_options(naming *n, const naming_options *options);
/* NULL if it has none. */
const char *naming_of_cell(const naming *n, const cell *c);
/* Takes the two strings joined, with as many '_' after them as make the name new. NULL on failure. */
const char *naming_new(naming *n, const char *stem, const char *ending);
void naming_free(naming *n);

#endif
