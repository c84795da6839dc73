/* The weights of interpolation. */
#ifndef TARRY_LAZY_OPS_FILTER_H
#define TARRY_LAZY_OPS_FILTER_H

#include "lazy/node.h"

#include <tarry/types.h>

/* The distance from which a linear or cubic filter is 0. */
static inline int filter_radius(ty_filter filter) { return filter == TY_FILTER_CUBIC ? 2 : 1; }
/* The weight of a neighbour at a distance, which is a float from 0 to the radius. */
node *filter_weight(ty_filter filter, double cubic_slope, node *distance);

#endif
