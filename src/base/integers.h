/* Sizes and counts. */
#ifndef TARRY_BASE_INTEGERS_H
#define TARRY_BASE_INTEGERS_H

#include <stdint.h>

static inline int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamped(int64_t x, int64_t low, int64_t high) { return x < low ? low : lesser(x, high); }
/* For an x that is not negative. */
static inline int64_t rounded_up(int64_t x, int64_t multiple) { return (x + multiple - 1) / multiple * multiple; }

#endif
