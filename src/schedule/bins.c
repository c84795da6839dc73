#include "schedule/bins.h"

/* Best fit: the smallest free bin that is large enough; or else the largest that is no larger, which grows; or else a
 * new one. A bin whose size cannot be compared with `bytes`, as 4 * n with 4 * m, is of no use. */
int32_t bins_take(arena *a, bin_list *bins, sym bytes, int32_t first, int32_t last) {
    bin *fitting = NULL, *growing = NULL;
    for (size_t i = 0; i < bins->count; i++) {
        bin *b = &bins->at[i];
        if (b->last >= first) continue;
        if (sym_le(bytes, b->bytes) && (!fitting || sym_high(b->bytes) < sym_high(fitting->bytes))) fitting = b;
        if (sym_le(b->bytes, bytes) && (!growing || sym_high(b->bytes) > sym_high(growing->bytes))) growing = b;
    }
    bin *chosen = fitting ? fitting : growing;
    if (!chosen) return LIST_PUSH_IN(a, bins, (bin){bytes, last}) ? (int32_t)bins->count - 1 : -1;
    *chosen = (bin){fitting ? fitting->bytes : bytes, last};
    return (int32_t)(chosen - bins->at);
}
