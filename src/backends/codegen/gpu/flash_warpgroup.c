/* The products of one step by wgmma. All those of one kind are started together, and then awaited. */
#include "backends/codegen/gpu/flash.h"

static panel_tile step_of(const flash *x, const flash_stage *p, ir_value offset) {
    ir_function *f = x->builder->f;
    return (panel_tile){ir_offset(f, p->of_columns.tiles, gpu_times(f, offset, PANEL_WIDTH)), x->chunk * x->buffers};
}

static ir_value results_of(const flash *x, const flash_stage *p) {
    if (flash_makes_scores(p)) return warpgroup_sums(x->builder->f, p->scores[0], x->step / 8);
    return warpgroup_sums(x->builder->f, p->sums[0], p->width / 8);
}

void flash_make_scores_by_warpgroups(flash *x, ir_value offset) {
    gpu_builder *b = x->builder;
    ir_function *f = b->f;
    ir_value first_row = warpgroup_first_row(b);
    warpgroup_begin(b, IR_NONE);
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        for (int k = 0; flash_makes_scores(p) && k < p->width; k += WARPGROUP_DEPTH) {
            panel_tile rows = {p->of_rows.tiles, flash_rows(x)};
            warpgroup_factor of_rows = warpgroup_factor_at(f, rows, false, first_row, k);
            warpgroup_factor of_columns = warpgroup_factor_at(f, step_of(x, p, offset), false, ir_int(f, 0), k);
            warpgroup_multiply(b, of_rows, of_columns, results_of(x, p), k > 0);
        }
    }
    warpgroup_commit(b);
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        if (flash_makes_scores(p)) warpgroup_wait(b, results_of(x, p), 0);
    }
}

void flash_add_weighted_by_warpgroups(flash *x, ir_value offset) {
    gpu_builder *b = x->builder;
    ir_function *f = b->f;
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        if (!flash_takes_weights(p)) continue;
        warpgroup_factor weights[FLASH_LONGEST_STEP / WARPGROUP_DEPTH] = {{0}};
        for (int k = 0; k < x->step; k += WARPGROUP_DEPTH)
            weights[k / WARPGROUP_DEPTH].value = flash_weights(x, p, 0, k / 8);
        warpgroup_begin(b, results_of(x, p));
        for (int k = 0; k < x->step; k += WARPGROUP_DEPTH) {
            warpgroup_factor values = warpgroup_factor_at(f, step_of(x, p, offset), true, ir_int(f, 0), k);
            warpgroup_multiply(b, weights[k / WARPGROUP_DEPTH], values, results_of(x, p), true);
        }
        warpgroup_commit(b);
    }
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        if (flash_takes_weights(p)) warpgroup_wait(b, results_of(x, p), 0);
    }
}
