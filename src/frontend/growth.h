/* The storage of growable tensors. */
#ifndef TARRY_FRONTEND_GROWTH_H
#define TARRY_FRONTEND_GROWTH_H

#include "frontend/cell.h"

/* Makes room for `rows`, at least doubling the capacity if it has to grow. */
ty_status growth_make_room(cell *c, sym rows);
void growth_set_length(cell *c, sym length);

#endif
