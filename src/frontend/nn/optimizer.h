/* What the optimisers share: groups of parameters with their state, and the step. Failures are recorded. */
#ifndef TARRY_FRONTEND_NN_OPTIMIZER_H
#define TARRY_FRONTEND_NN_OPTIMIZER_H

#include "frontend/tensor/call.h"
#include "lazy/ops/descent.h"

#include <tarry/optim.h>

/* One group's options, whatever the method. */
typedef struct group_settings {
    double hyperparameters[DESCENT_MAX_HYPERPARAMETERS];
    descent_form form;
} group_settings;

typedef struct method {
    const char *name;
    descent_rule rule;
    /* Ended by NULL, and in the order of the rule's. */
    const char *hyperparameters[DESCENT_MAX_HYPERPARAMETERS + 1];
    const char *moments[DESCENT_MAX_MOMENTS];
    /* Whether the hyperparameter, by number, may take the value in a group of that form. */
    bool (*accepts)(int number, double value, const descent_form *form);
} method;

/* These end the call. NULL settings are a failure for the first, and stand for the optimiser's own for the second. */
ty_optimizer *optimizer_new(call *c, const method *m, const group_settings *settings, ty_module *model);
ty_status optimizer_add_group(call *c, ty_optimizer *optimizer, const method *m, const group_settings *settings,
                              ty_tensor *const *parameters, size_t count);

/* Of all the groups, borrowed. */
ty_tensor *const *optimizer_parameters(const ty_optimizer *o, size_t *count);
/* A public call of that name. `skip` is NULL, or a bool of rank 0 under which every value stays as it is. */
ty_status optimizer_step(const char *name, const ty_optimizer *o, bool clear_gradients, ty_tensor *skip);

#endif
