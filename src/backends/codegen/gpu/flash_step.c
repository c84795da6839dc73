/* One step of a warp: its rows by some columns, through all the stages of the loop. Between the products, each thread
 * evaluates the stages at its own elements, and a scratch is a register for each of those.
 *
 * That part is written twice. An interior step has no masks. In any other, a column that does not exist is evaluated as
 * the last that does, and its terms are then replaced. */
#include "backends/codegen/gpu/flash.h"
#include "schedule/kernel/rows.h"

#include <math.h>

enum { MOST_ROWS = 2 * FLASH_MOST_BANDS, MOST_COLUMNS = FLASH_LONGEST_STEP / 4 };

/* For each of the thread's rows and columns. */
typedef ir_value elements[MOST_ROWS][MOST_COLUMNS];

typedef struct step {
    flash *flash;
    ir_value first_column;
    bool is_interior;
    elements *scratches;
    ir_value shifts[MOST_ROWS];
    ir_value corrections[MOST_ROWS]; /* variables */
} step;

static op reduction_of(const flash_stage *p) { return p->view.stage->values[p->view.stage->reduction].op; }

static ir_value identity_of(const flash_stage *p) {
    return arithmetic_identity(p->view.f, reduction_of(p), stage_accumulator(p->view.stage), 1).value;
}

static void clear(const flash *x, flash_blocks blocks, int count) {
    ir_function *f = x->builder->f;
    for (int band = 0; band < x->bands; band++)
        for (int i = 0; i < count; i++) blocks[band][i] = ir_variable(f, ir_const(f, ir_vector(x->dtype, 4), 0));
}

void flash_start_reducers(flash *x) {
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        if (p->role != ROLE_REDUCER) continue;
        if (p->is_gemm) clear(x, p->sums, p->width / 8);
        for (int r = 0; r < x->thread_rows && !p->is_gemm; r++) p->totals[r] = ir_variable(p->view.f, identity_of(p));
    }
}

/* The block whose lanes are these elements. A row that the thread does not have repeats its first. */
static ir_value block_of(const flash *x, elements values, int band, int block) {
    ir_function *f = x->builder->f;
    ir_value vector = ir_splat(f, values[2 * (ptrdiff_t)band][2 * (ptrdiff_t)block], 4);
    for (int lane = 1; lane < lesser(4, 2 * (int64_t)x->thread_rows); lane++)
        vector = ir_insert(f, vector, values[2 * band + lane / 2][2 * block + lane % 2], lane);
    return vector;
}

void flash_rescale_sums(flash *x, const ir_value *factors) {
    ir_function *f = x->builder->f;
    elements by_row = {{0}};
    for (int r = 0; r < x->thread_rows; r++) by_row[r][0] = by_row[r][1] = factors[r];
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        if (!p->is_gemm || !(x->loop.rescaled & stage_bit((int)(p - x->stages)))) continue;
        for (int band = 0; band < x->bands; band++) {
            ir_value factor = ir_cast(f, block_of(x, by_row, band, 0), x->dtype);
            for (const ir_value *sums = p->sums[band]; sums < p->sums[band] + p->width / 8; sums++)
                ir_set(f, *sums, ir_mul(f, ir_get(f, *sums), factor));
        }
    }
}

void flash_rescale_totals(flash *x, const ir_value *factors) {
    ir_function *f = x->builder->f;
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        if (p->is_gemm || !(x->loop.rescaled & stage_bit((int)(p - x->stages)))) continue;
        for (int r = 0; r < x->thread_rows; r++) {
            ir_value total = ir_get(f, p->totals[r]);
            ir_set(f, p->totals[r], ir_mul(f, total, ir_cast(f, factors[r], ir_dtype(f, total))));
        }
    }
}

/* Moves the point to the thread's column number `c`, and gives whether that exists. */
static ir_value enter_column(const step *s, const flash_stage *p, point *at, int c) {
    ir_function *f = at->f;
    ir_value column = ir_add(f, s->first_column, gpu_times(f, group_rank(s->flash->builder, FLASH_QUAD), 2));
    column = gpu_plus(f, column, c / 2 * 8 + c % 2);
    ir_value count = flat_size(&p->view, p->columns), last = ir_with_int(f, OP_MAX, gpu_plus(f, count, -1), 0);
    flat_enter(&p->view, at, p->columns, s->is_interior ? column : ir_min(f, column, last), 1);
    return s->is_interior ? ir_bool(f, true) : ir_less(f, column, count);
}

static ir_value scaled(const point *at, ir_value value, flash_factor factor) {
    return factor.scale == NO_VALUE ? value : ir_mul(at->f, value, point_value(at, factor.scale));
}

static void substitute_registers(const step *s, const flash_stage *p, point *at, int r, int c) {
    const flash *x = s->flash;
    const kernel_softmax *softmax = &x->builder->kernel->softmax;
    for (value_id id = 0; id < at->stage->value_count; id++) {
        const kernel_value *v = &at->stage->values[id];
        if (value_loads_columns(v)) point_substitute(at, id, s->scratches[v->access.number][r][c], NULL);
        if (s->is_interior && flash_is_linear_comparison(p, id)) point_substitute(at, id, ir_bool(at->f, true), NULL);
    }
    if (x->loop.rescaled && p == &x->stages[softmax->exponentials])
        point_substitute(at, softmax->shift, s->shifts[r], NULL);
    if (!flash_makes_scores(p)) return;
    ir_value score = ir_extract(at->f, ir_get(at->f, p->scores[r / 2][c / 2]), 2 * (r % 2) + c % 2);
    point_substitute(at, at->stage->reduction, scaled(at, scaled(at, score, p->of_rows), p->of_columns), NULL);
}

static ir_value combined(ir_function *f, op o, ir_value a, ir_value b) {
    if (o == OP_REDUCE_MAX && ir_dtype(f, a) == TY_F32) return ir_max(f, a, b);
    return arithmetic_combine(f, o, (partial){a, IR_NONE}, (partial){b, IR_NONE}).value;
}

/* Gives a reducer's term, or its weight. */
static ir_value run_element(const step *s, const flash_stage *p, int r, int c) {
    const kernel_stage *stage = p->view.stage;
    ir_function *f = p->view.f;
    point at;
    ir_value has_row = flash_enter_row(s->flash, p, &at, r), has_column = enter_column(s, p, &at, c);
    substitute_registers(s, p, &at, r, c);
    if (p->role == ROLE_REDUCER) {
        ir_value term = p->is_gemm ? scaled(&at, point_value(&at, p->of_rows.value), p->of_columns)
                                   : point_value(&at, stage->values[stage->reduction].operands[0]);
        return ir_select(f, has_column, term, identity_of(p));
    }
    if (p->role == ROLE_WRITER) {
        at.anchor = IR_NONE;
        ir_if(f, ir_both(f, has_row, has_column));
        point_store_all(&at);
        ir_end(f);
    }
    for (int i = 0; i < stage->store_count && p->role == ROLE_PRODUCER; i++)
        s->scratches[stage->stores[i].access.number][r][c] = point_value(&at, stage->stores[i].value);
    return IR_NONE;
}

/* The shift is the maximum so far, or 0 while that is -inf. A quad's threads all keep the same maximum. */
static void follow_maximum(step *s, const flash_stage *maximum, const ir_value *before) {
    flash *x = s->flash;
    gpu_builder *b = x->builder;
    ir_function *f = b->f;
    ir_value corrections[MOST_ROWS];
    for (int r = 0; r < x->thread_rows; r++) {
        ir_value now = ir_get(f, maximum->totals[r]);
        for (int distance = 1; distance < FLASH_QUAD.size; distance *= 2) {
            ir_value operands[3] = {now, ir_with_int(f, OP_XOR, b->thread, distance)};
            now = combined(f, OP_REDUCE_MAX, now, gpu_emit(b, IR_EXCHANGE, ir_at(f, now)->type, operands, 0));
        }
        ir_set(f, maximum->totals[r], now);
        s->shifts[r] = ir_select(f, ir_with_float(f, OP_EQ, now, -INFINITY), ir_float_like(f, now, 0), now);
        ir_value fall[3] = {ir_sub(f, before[r], now)};
        ir_value decay = arithmetic_emit(f, &x->target, OP_EXP, ir_dtype(f, now), fall);
        corrections[r] = ir_select(f, ir_equal(f, before[r], now), ir_float_like(f, now, 1), decay);
        ir_set(f, s->corrections[r], corrections[r]);
    }
    flash_rescale_totals(x, corrections);
}

static void run_stage(step *s, const flash_stage *p) {
    const flash *x = s->flash;
    ir_function *f = p->view.f;
    elements terms = {{0}};
    for (int c = 0; c < x->step / 4; c++)
        for (int r = 0; r < x->thread_rows; r++) terms[r][c] = run_element(s, p, r, c);
    if (p->role != ROLE_REDUCER) return;
    if (p->is_gemm) {
        for (int band = 0; band < x->bands; band++)
            for (int i = 0; i < x->step / 8; i++) ir_set(f, p->scores[band][i], block_of(x, terms, band, i));
        return;
    }
    ir_value before[MOST_ROWS] = {0};
    for (int r = 0; r < x->thread_rows; r++) {
        ir_value total = before[r] = ir_get(f, p->totals[r]);
        for (int c = 0; c < x->step / 4; c++) total = combined(f, reduction_of(p), total, terms[r][c]);
        ir_set(f, p->totals[r], total);
    }
    if (x->loop.rescaled && p == &x->stages[x->builder->kernel->softmax.maximum]) follow_maximum(s, p, before);
}

static void run_stages(step *s, bool is_interior) {
    s->is_interior = is_interior;
    FOR_EACH_STAGE_IN_LOOP(p, s->flash) run_stage(s, p);
}

void flash_run_step(flash *x, ir_value first_column, ir_value offset) {
    const kernel *k = x->builder->kernel;
    ir_function *f = x->builder->f;
    step s = {.flash = x, .first_column = first_column, .scratches = ARENA_NEW(&f->memory, elements, k->scratch_count)};
    if (!s.scratches) return;
    FOR_EACH_STAGE_IN_LOOP(p, x) {
        if (p->is_gemm) clear(x, p->scores, x->step / 8);
    }
    (x->by_warpgroups ? flash_make_scores_by_warpgroups : flash_make_scores)(x, offset);
    for (int r = 0; r < x->thread_rows && x->loop.rescaled; r++)
        s.corrections[r] = ir_variable(f, identity_of(&x->stages[k->softmax.maximum]));

    flash_patch patch = {ir_add(f, x->first_row, x->warp_row), first_column, 16 * x->bands, x->step};
    ir_value is_interior = flash_is_interior(x, patch);
    if (x->is_costly || ir_is_const(f, is_interior)) {
        run_stages(&s, ir_is(f, is_interior, 1));
    } else {
        ir_if(f, is_interior);
        run_stages(&s, true);
        ir_else(f);
        run_stages(&s, false);
        ir_end(f);
    }

    for (int r = 0; r < x->thread_rows && x->loop.rescaled; r++) s.corrections[r] = ir_get(f, s.corrections[r]);
    if (x->loop.rescaled) flash_rescale_sums(x, s.corrections);
    (x->by_warpgroups ? flash_add_weighted_by_warpgroups : flash_add_weighted)(x, offset);
}
