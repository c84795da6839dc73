/* The storage of growable tensors. */
#ifndef TARRY_FRONTEND_TENSOR_GROWTH_H
#define TARRY_FRONTEND_TENSOR_GROWTH_H

#include "frontend/tensor/cell.h"

/* Makes room for `rows`, at least doubling the capacity if it has to grow. */
ty_status growth_make_room(cell *c, sym rows);
void growth_set_length(cell *c, sym length);

#endif
