/* Reading bytes as another dtype, of any size. */
#ifndef TARRY_LAZY_OPS_BITCAST_H
#define TARRY_LAZY_OPS_BITCAST_H

#include "lazy/node.h"

/* As ty_bitcast. */
node *bitcast_regrouping(node *x, ty_dtype dtype);

#endif
