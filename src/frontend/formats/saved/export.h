/* An export on its way to its files. The entry point's pointers are the inputs, then the outputs, then a shape for
 * each output whose extents are not simply fixed or dynamic axes. */
#ifndef TARRY_FRONTEND_FORMATS_SAVED_EXPORT_H
#define TARRY_FRONTEND_FORMATS_SAVED_EXPORT_H

#include "frontend/formats/saved/prepared.h"

/* The weights begin with the fingerprint, padded to this. */
enum { EXPORT_PREAMBLE_BYTES = PLAN_ALIGNMENT };

typedef struct exporter {
    arena arena;
    dry_run run;
    routine routine;
    prepared prepared; /* if the routine `is_prepared` */
    location *leaves;
    bool *left_out;        /* by leaf: only prepared items read it */
    bool *starts_as_zeros; /* by leaf; such state takes no room in the weights */
    bool *reports_shape;   /* by output */
} exporter;

/* Gives each leaf and each storage of the variants' plans its location, and fills in the rest of the routine. */
ty_status export_place(exporter *x);
/* The text of NAME.h. A failure sets out->failed. */
void export_print_header(text *out, exporter *x, const char *machine);
/* Appends the name with all but ASCII letters and digits turned into '_', and no two of those together. */
void export_print_identifier(text *out, const char *name);

static inline int64_t export_bytes_of(const ty_tensor_info *info) {
    return shape_count(&info->shape) * (int64_t)dtype_size(info->dtype);
}

#endif
