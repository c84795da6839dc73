/* Modules: named trees of parameters and buffers, with PyTorch's dotted names. No call here needs an open scope unless
 * it hands out a tensor. A tree may be used by many threads at once, but not while one of them changes it. */
#ifndef TARRY_MODULE_H
#define TARRY_MODULE_H

#include <tarry/types.h>

TY_BEGIN_DECLS

typedef struct ty_module ty_module;

/* An empty module in training mode, with no forward function. */
TY_API ty_module *ty_module_new(void);
/* An empty module whose forward function applies its children in order. */
TY_API ty_module *ty_sequential_new(void);
/* Takes one more reference to m, for a matching ty_module_free. Returns m. Both accept NULL. */
TY_API ty_module *ty_module_retain(ty_module *m);
TY_API void ty_module_free(ty_module *m);

/* It runs inside a scope of its own. */
typedef ty_tensor *(*ty_forward_function)(ty_module *self, ty_tensor *x, void *user);

/* Sets what ty_forward does, so that a module of one's own can go in a sequential one. `release`, if given, receives
 * `user` once the function can no longer be called, and not at all if this call fails. */
TY_API TY_CHECKED ty_status ty_module_set_forward(ty_module *m, ty_forward_function forward,
                                                  void (*release)(void *user), void *user);
/* Applies the module to x. */
TY_API ty_tensor *ty_forward(ty_module *m, ty_tensor *x);

/* These retain what they are given, under a name that is not empty and has no dot. It takes the place of an entry of
 * the same name and kind. A parameter is a leaf, as from ty_parameter; registering one twice ties the two. */
TY_API TY_CHECKED ty_status ty_module_register_parameter(ty_module *m, const char *name, ty_tensor *parameter);
TY_API TY_CHECKED ty_status ty_module_register_buffer(ty_module *m, const char *name, ty_tensor *buffer);
/* The same for a child. A NULL name stands for its position: "0", "1" and so on. */
TY_API TY_CHECKED ty_status ty_module_add_module(ty_module *m, const char *name, ty_module *child);
/* ty_module_add_module, then ty_module_free of the child, even on failure. Returns the child, which m keeps alive, or
 * NULL. A NULL child or m leaves ty_last_error() alone, so ty_module_adopt(m, "fc", ty_linear_new(...)) is checked
 * once. */
TY_API ty_module *ty_module_adopt(ty_module *m, const char *name, ty_module *child);
/* Removes one of m's own entries. */
TY_API TY_CHECKED ty_status ty_module_remove(ty_module *m, const char *name);

/* Whether there is a parameter, a buffer or a module at a dotted path such as "blocks.0.fc.weight". */
TY_API bool ty_module_has(const ty_module *m, const char *path);
/* The parameter or the buffer at the path: the very handle that was registered. */
TY_API ty_tensor *ty_module_tensor(const ty_module *m, const char *path);
/* The module at the path, which m keeps alive; or NULL. */
TY_API ty_module *ty_module_child(const ty_module *m, const char *path);

typedef enum ty_entry_kind { TY_ENTRY_PARAMETER = 1, TY_ENTRY_BUFFER = 2, TY_ENTRY_MODULE = 4 } ty_entry_kind;

/* Valid during the visit; retain what must last longer. */
typedef struct ty_module_entry {
    ty_entry_kind kind;
    const char *name;  /* the dotted path from the module that is visited */
    ty_tensor *tensor; /* NULL for a module */
    ty_module *module; /* the module itself, or the one that holds the tensor */
    int depth;         /* the dots in the name */
    bool repeated;     /* it was met before under another name, as a tied weight is */
} ty_module_entry;

/* It runs inside a scope of its own. It may write to tensors, but not add or remove entries. */
typedef ty_status (*ty_module_visitor)(const ty_module_entry *entry, void *user);

/* Visits the entries under m whose kind is in the mask `kinds`, in the order of PyTorch's state_dict: a module's
 * parameters, its buffers, then each child and what is under it. Stops at a visitor's failure, and returns that. */
TY_API TY_CHECKED ty_status ty_module_visit(ty_module *m, unsigned kinds, ty_module_visitor visitor, void *user);
/* The parameters under m, each once. `count` receives their number, and the first `capacity` of them go to `out`. */
TY_API TY_CHECKED ty_status ty_module_parameters(ty_module *m, ty_tensor **out, size_t capacity, size_t *count);

/* Puts m and the modules under it in training mode or, for false, in evaluation mode. */
TY_API TY_CHECKED ty_status ty_module_train(ty_module *m, bool training);
/* The mode; false for NULL. A compiled function whose body asks this is traced once for each answer. */
TY_API bool ty_module_is_training(const ty_module *m);
/* Clears the gradients of the parameters under m. */
TY_API TY_CHECKED ty_status ty_module_zero_grad(ty_module *m);

/* These replace the float tensors under m by casts, and all of them by copies on the backend. Ties are kept. Optimisers
 * that were made earlier go on using the old tensors; compiled functions trace again. */
TY_API TY_CHECKED ty_status ty_module_cast(ty_module *m, ty_dtype dtype);
TY_API TY_CHECKED ty_status ty_module_to_backend(ty_module *m, ty_backend backend);

TY_END_DECLS

#endif
