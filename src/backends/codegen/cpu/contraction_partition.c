/* Each thread needs as many items as the others, and is better off with several. Cutting the columns costs nothing,
 * unless the scalars are staged, as they are for each share. Cutting the rows costs a packing, but a block of them
 * that packs for itself may as well be an item. */
#include "backends/codegen/cpu/contraction.h"

/* The multiplications that are worth an item. */
#define LEAST_ITEM ((int64_t)1 << 18)
/* The columns that are worth staging the scalars again for. */
#define STAGED_COLUMNS 768
/* The rows that are worth packing a kept slab again for. */
#define KEPT_ROWS 2048

static ir_value round_up_to(ir_function *f, ir_value x, ir_value multiple) {
    return ir_mul(f, ir_divide_up(f, x, multiple), multiple);
}

/* Cuts the axes into about `parts` tiles, which are no larger than `most` and begin on a multiple of `multiple`. Faster
 * axes that fit stay whole, which keeps their loops simple. */
static tiling cut_evenly(const lowering *l, const region *whole, const axis_list *axes, ir_value parts, int64_t most,
                         int multiple) {
    ir_function *f = l->f;
    if (axes->count == 1 && lowering_is_parallel(l) && !ir_is(f, parts, 1))
        return tiling_deal(f, whole, axes->at[0], parts, most, multiple);
    int64_t least = 1;
    for (int i = axes->count - 1; i > 0 && ir_highest(f, whole->count[axes->at[i]]) <= most / least; i--)
        least *= ir_highest(f, whole->count[axes->at[i]]);
    ir_value even = ir_divide_up(f, region_volume(f, whole, axes), parts);
    /* The least run of those axes that leaves no tile of registers partly empty. */
    int64_t run = least;
    while (run % multiple != 0) run += least;
    if (run <= most) most -= most % run;
    even = ir_round_up(f, even, run <= most && lowering_is_parallel(l) ? run : multiple);
    even = ir_with_int(f, OP_MIN, ir_with_int(f, OP_MAX, even, rounded_up(least, multiple)), most);
    tiling t = tiling_start(f);
    tiling_fit_value(f, &t, whole, axes, even, multiple);
    return t;
}

gemm_partition contraction_partition(const lowering *l, const gemm_plan *c, const region *whole, ir_value others) {
    ir_function *f = l->f;
    axis_list all = axes_in(axes_below(l->analysis->stage->axis_count));
    ir_value one = ir_int(f, 1), threads = lowering_is_parallel(l) ? ir_input(f, IR_INPUT_THREADS) : one;
    ir_value worth = ir_with_int(f, OP_MAX, ir_with_int(f, OP_DIV, region_volume(f, whole, &all), LEAST_ITEM), 1);
    ir_value plenty = ir_select(f, ir_less(f, one, threads), ir_with_int(f, OP_MUL, threads, 4), one);
    ir_value wanted = ir_divide_up(f, ir_min(f, plenty, worth), others);
    ir_value needed = ir_divide_up(f, ir_min(f, threads, worth), others);

    ir_value rows = region_volume(f, whole, &c->m), columns = region_volume(f, whole, &c->n);
    ir_value narrowest = ir_int(f, c->keeps_b || c->packs_a ? c->nc : (int64_t)2 * c->nr);
    ir_value row_parts = ir_divide_up(f, needed, ir_divide_up(f, columns, narrowest));
    row_parts = ir_min(f, row_parts, ir_divide_up(f, rows, ir_int(f, (int64_t)4 * c->tile.mr)));
    ir_value blocks = ir_divide_up(f, rows, ir_int(f, c->mc));
    row_parts = round_up_to(f, blocks, ir_select(f, ir_less(f, needed, blocks), needed, row_parts));
    gemm_partition s = {.m_blocks = cut_evenly(l, whole, &c->m, row_parts, c->mc, c->tile.mr)};
    ir_value repaying = c->keeps_b ? ir_with_int(f, OP_DIV, rows, KEPT_ROWS) : s.m_blocks.count;
    ir_value spare =
        ir_select(f, ir_less(f, one, threads), ir_min(f, repaying, ir_with_int(f, OP_MUL, wanted, 4)), one);
    s.m_items = ir_min(f, s.m_blocks.count, ir_max(f, wanted, spare));

    needed = ir_divide_up(f, needed, s.m_items);
    ir_value slabs = round_up_to(f, ir_divide_up(f, columns, ir_int(f, c->nc)), needed);
    s.n_blocks = cut_evenly(l, whole, &c->n, slabs, c->nc, c->nr);
    s.n_items = ir_divide_up(f, s.n_blocks.count, ir_int(f, c->item_blocks));
    ir_value cheap = c->packs_a ? ir_with_int(f, OP_DIV, columns, STAGED_COLUMNS) : s.n_blocks.count;
    s.n_items = ir_max(f, s.n_items, ir_min(f, cheap, ir_divide_up(f, wanted, s.m_items)));
    s.n_items = ir_min(f, round_up_to(f, s.n_items, needed), s.n_blocks.count);
    return s;
}
