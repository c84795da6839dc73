#include "backends/interpreter/fold.h"

#include <math.h>

#define SIGN_BIT (UINT64_C(1) << 63)

static ty_dtype wide_dtype(ty_dtype d) { return dtype_is_float(d) ? TY_F64 : TY_I64; }

static void cast(const void *elements, ty_dtype from, void *results, ty_dtype to, int count) {
    scalar_apply_array(OP_CAST, to, from, &elements, results, (size_t)count);
}

static bool is_float_sum(const fold *f) { return op_table[f->op].folds == OP_ADD && dtype_is_float(f->dtype); }

void fold_begin(fold *f, op o, ty_dtype dtype, int width) {
    f->op = o;
    f->dtype = dtype;
    f->width = width;
    f->seen = 0;
    if (is_float_sum(f)) {
        for (int part = 0; part < FOLD_PARTS; part++)
            for (int i = 0; i < width; i++) f->sums[part][i] = f->losses[part][i] = 0;
        return;
    }
    wide start = {.integer = scalar_cast(scalar_identity(o, dtype), dtype, wide_dtype(dtype))};
    for (int i = 0; i < width; i++) {
        f->values[i] = start;
        f->positions[i] = 0;
    }
}

/* Knuth's two-sum: what the addition rounds off goes to `lost`. */
static inline void add_exactly(double *sum, double *lost, double x) {
    double total = *sum + x, part_of_x = total - *sum;
    *lost += (*sum - (total - part_of_x)) + (x - part_of_x);
    *sum = total;
}

/* Once the sum is infinite its compensation is NaN, and is ignored. */
static double corrected(double sum, double lost) { return isfinite(lost) ? sum + lost : sum; }

static bool is_less(ty_dtype dtype, wide a, wide b) {
    if (dtype_is_float(dtype)) return a.real < b.real;
    return dtype_is_signed_integer(dtype) ? (int64_t)a.integer < (int64_t)b.integer : a.integer < b.integer;
}

/* Whether x is strictly the better extreme. A NaN beats any number. */
static bool beats(const fold *f, wide x, wide y) {
    if (dtype_is_float(f->dtype) && isnan(x.real)) return !isnan(y.real);
    return op_table[f->op].folds == OP_MAX ? is_less(f->dtype, y, x) : is_less(f->dtype, x, y);
}

/* The next element of reduction i, unless that is a float sum. Of equal extremes a reduction keeps the first, and a
 * scan the last. */
static inline void take(fold *f, int i, wide x, int64_t position) {
    wide *value = &f->values[i];
    op o = op_table[f->op].folds;
    if (o == OP_ADD) {
        value->integer += x.integer;
    } else if (o == OP_MUL) {
        *value = dtype_is_float(f->dtype) ? (wide){.real = value->real * x.real}
                                          : (wide){.integer = value->integer * x.integer};
    } else if (op_is(f->op, OP_CLASS_SCAN) ? !beats(f, *value, x) : beats(f, x, *value)) {
        *value = x;
        f->positions[i] = position;
    }
}

void fold_across(fold *f, const void *elements, int64_t position) {
    double *restrict sums = f->sums[position % FOLD_PARTS], *restrict losses = f->losses[position % FOLD_PARTS];
    int width = f->width;
    wide x[INTERPRETER_LANES];
    if (f->op == OP_SUM && f->dtype == TY_F32) {
        for (int i = 0; i < width; i++) sums[i] += ((const float *)elements)[i];
    } else if (is_float_sum(f)) {
        cast(elements, f->dtype, x, TY_F64, width);
        for (int i = 0; i < width; i++) add_exactly(&sums[i], &losses[i], x[i].real);
    } else {
        cast(elements, f->dtype, x, wide_dtype(f->dtype), width);
        for (int i = 0; i < width; i++) take(f, i, x[i], f->seen);
    }
    f->seen++;
}

static void sum_f32_along(fold *f, const float *x, int count) {
    double sums[FOLD_PARTS];
    int whole = count - count % FOLD_PARTS;
    for (int part = 0; part < FOLD_PARTS; part++) sums[part] = f->sums[part][0];
    for (int i = 0; i < whole; i += FOLD_PARTS)
        for (int part = 0; part < FOLD_PARTS; part++) sums[part] += x[i + part];
    for (int part = 0; part < FOLD_PARTS; part++) f->sums[part][0] = sums[part];
    for (int i = whole; i < count; i++) f->sums[i - whole][0] += x[i];
}

void fold_along(fold *f, const void *elements, int count) {
    wide x[INTERPRETER_LANES];
    if (f->op == OP_SUM && f->dtype == TY_F32) {
        sum_f32_along(f, elements, count);
    } else if (is_float_sum(f)) {
        cast(elements, f->dtype, x, TY_F64, count);
        for (int i = 0; i < count; i++) add_exactly(f->sums[i % FOLD_PARTS], f->losses[i % FOLD_PARTS], x[i].real);
    } else {
        cast(elements, f->dtype, x, wide_dtype(f->dtype), count);
        for (int i = 0; i < count; i++) take(f, 0, x[i], f->seen + i);
    }
    f->seen += count;
}

void fold_finish(fold *f, void *results, ty_dtype to) {
    for (int i = 0; is_float_sum(f) && i < f->width; i++) {
        double sum = 0, lost = 0;
        for (int part = 0; part < FOLD_PARTS; part++) {
            add_exactly(&sum, &lost, f->sums[part][i]);
            lost += f->losses[part][i];
        }
        f->values[i].real = corrected(sum, lost);
    }
    if (op_gives_positions(f->op))
        cast(f->positions, TY_I64, results, to, f->width);
    else
        cast(f->values, wide_dtype(f->dtype), results, to, f->width);
}

void fold_scan(fold *f, const void *elements, void *results, int count) {
    wide x[INTERPRETER_LANES];
    cast(elements, f->dtype, x, wide_dtype(f->dtype), count);
    for (int i = 0; i < count; i++) {
        if (is_float_sum(f)) {
            add_exactly(&f->sums[0][0], &f->losses[0][0], x[i].real);
            x[i].real = corrected(f->sums[0][0], f->losses[0][0]);
        } else {
            take(f, 0, x[i], f->seen + i);
            x[i] = op_gives_positions(f->op) ? (wide){.integer = (uint64_t)f->positions[0]} : f->values[0];
        }
    }
    f->seen += count;
    if (op_gives_positions(f->op))
        cast(x, TY_I64, results, TY_I64, count);
    else
        cast(x, wide_dtype(f->dtype), results, f->dtype, count);
}

static uint64_t sort_key(wide x, ty_dtype dtype) {
    if (!dtype_is_float(dtype)) return dtype_is_signed_integer(dtype) ? x.integer ^ SIGN_BIT : x.integer;
    if (isnan(x.real)) return UINT64_MAX;
    return x.real < 0 ? ~x.integer : x.integer | SIGN_BIT;
}

void argsort_fill(sort_item *items, int64_t first, const void *elements, ty_dtype dtype, int count) {
    wide x[INTERPRETER_LANES];
    cast(elements, dtype, x, wide_dtype(dtype), count);
    for (int i = 0; i < count; i++) items[first + i] = (sort_item){sort_key(x[i], dtype), first + i};
}

static void merge(const sort_item *from, sort_item *to, int64_t begin, int64_t middle, int64_t end) {
    for (int64_t i = begin, left = begin, right = middle; i < end; i++) {
        bool from_left = right == end || (left < middle && from[left].key <= from[right].key);
        to[i] = from[from_left ? left++ : right++];
    }
}

const sort_item *argsort_run(sort_item *items, int64_t count) {
    sort_item *from = items, *to = items + count;
    for (int64_t run = 1; run < count; run *= 2) {
        for (int64_t begin = 0; begin < count; begin += 2 * run) {
            int64_t middle = begin + run < count ? begin + run : count;
            merge(from, to, begin, middle, middle + run < count ? middle + run : count);
        }
        sort_item *merged = to;
        to = from;
        from = merged;
    }
    return from;
}
