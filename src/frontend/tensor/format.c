/* Tensors as text: NumPy's layout, with commas. Each element becomes a field first, so that all can be aligned on their
 * decimal points. Of a large tensor only the corners are computed and read. */
#include "base/memory.h"
#include "frontend/tensor/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tarry/growable.h>
#include <tarry/tensor.h>

/* NumPy's defaults. */
#define MOST_ELEMENTS 1000
#define EDGE_ITEMS INT64_C(3)
#define LINE_WIDTH 75
#define PRECISION 8
/* A tensor of rank 0 shows every digit that tells its value from the next. */
#define FULL_PRECISION 24

typedef struct formatter {
    ty_dims shape; /* of what is shown */
    axis_set elided;
    text fields; /* terminated strings, one after another */
    const char *next_field;
    int width, fraction_width; /* of every field, and of its part from the point on */
    text *out;
    size_t line_start;
} formatter;

typedef struct float_style {
    bool scientific;
    bool whole; /* no element has a fraction, so none gets a point */
    int precision;
} float_style;

/* The fewest significant digits that read back as the value, and the power of ten of the first. */
static int shortest_digits(double value, ty_dtype dtype, int *exponent) {
    for (int digits = 1;; digits++) {
        /* Only the digits are read back, so the locale's decimal point does not matter. */
        char written[48], plain[48];
        snprintf(written, sizeof written, "%.*e", digits - 1, fabs(value));
        const char *tail = strrchr(written, 'e');
        *exponent = (int)strtol(tail + 1, NULL, 10);
        snprintf(plain, sizeof plain, "%c%.*se%d", written[0], digits - 1, tail - (digits - 1), *exponent - digits + 1);
        if (scalar_to_double(scalar_from_double(strtod(plain, NULL), dtype), dtype) == fabs(value)) return digits;
    }
}

/* The digits that the value needs after the point. */
static int fraction_digits(double value, ty_dtype dtype, bool scientific, int most) {
    int exponent, digits = shortest_digits(value, dtype, &exponent) - 1;
    if (!scientific) digits -= exponent;
    return digits < 0 ? 0 : digits < most ? digits : most;
}

static double float_at(const char *elements, size_t i, ty_dtype dtype) {
    return scalar_to_double(scalar_load(elements + i * dtype_size(dtype), dtype), dtype);
}

static float_style choose_style(const char *elements, size_t count, ty_dtype dtype, int rank) {
    double least = INFINITY, greatest = 0;
    float_style style = {.whole = true, .precision = rank == 0 ? FULL_PRECISION : PRECISION};
    for (size_t i = 0; i < count; i++) {
        double x = fabs(float_at(elements, i, dtype));
        if (!isfinite(x) || x == 0) continue;
        least = fmin(least, x);
        greatest = fmax(greatest, x);
        style.whole &= x == floor(x);
    }
    double smallest_plain = scalar_to_double(scalar_from_double(1e-4, dtype), dtype);
    style.scientific = greatest >= 1e8 || least < smallest_plain || (!style.whole && greatest / least > 1e3);
    if (!style.scientific) return style;
    int most = style.precision;
    style.precision = 0;
    for (size_t i = 0; i < count; i++) {
        double x = float_at(elements, i, dtype);
        int digits = isfinite(x) ? fraction_digits(x, dtype, true, most) : 0;
        if (digits > style.precision) style.precision = digits;
    }
    return style;
}

static void append_float(text *fields, double x, ty_dtype dtype, const float_style *style) {
    if (!isfinite(x)) {
        text_printf(fields, "%s", isnan(x) ? "nan" : x < 0 ? "-inf" : "inf");
    } else if (style->scientific) {
        text_append_float(fields, x, 'e', style->precision);
    } else {
        int digits = fraction_digits(x, dtype, false, style->precision);
        text_append_float(fields, x, 'f', digits);
        if (digits == 0 && !style->whole) text_append(fields, ".", 1);
        while (digits > 0 && !fields->failed && fields->bytes[fields->length - 1] == '0') fields->length--;
    }
}

static void make_fields(formatter *p, const char *elements, size_t count, ty_dtype dtype) {
    float_style style = {0};
    if (dtype_is_float(dtype)) style = choose_style(elements, count, dtype, p->shape.rank);
    for (size_t i = 0; i < count; i++) {
        scalar x = scalar_load(elements + i * dtype_size(dtype), dtype);
        if (dtype_is_float(dtype)) {
            append_float(&p->fields, scalar_to_double(x, dtype), dtype, &style);
        } else if (dtype == TY_BOOL) {
            text_printf(&p->fields, "%s", !x ? "False" : p->shape.rank > 0 ? " True" : "True");
        } else if (dtype_is_signed_integer(dtype)) {
            text_printf(&p->fields, "%" PRId64, scalar_to_int(x, dtype));
        } else {
            text_printf(&p->fields, "%" PRIu64, x);
        }
        text_append(&p->fields, "", 1);
    }
}

/* The spaces after a field that put its point under the others'. Cells without one are aligned to the right. */
static int trailing_spaces(const formatter *p, const char *field) {
    const char *point = strchr(field, '.');
    return point ? p->fraction_width - (int)strlen(point) : 0;
}

static void measure_fields(formatter *p) {
    const char *end = p->fields.bytes + p->fields.length;
    for (const char *field = p->fields.bytes; field < end; field += strlen(field) + 1) {
        int spaces = trailing_spaces(p, field);
        if (spaces < 0) p->fraction_width -= spaces;
    }
    for (const char *field = p->fields.bytes; field < end; field += strlen(field) + 1) {
        int width = (int)strlen(field) + trailing_spaces(p, field);
        if (width > p->width) p->width = width;
    }
    p->next_field = p->fields.bytes;
}

/* What goes between two items of an axis. Elements fill lines; each slower axis leaves one more blank line. */
static void separate(formatter *p, int axis, int next_width) {
    int newlines = p->shape.rank - 1 - axis;
    int column = (int)(p->out->length - p->line_start);
    if (newlines == 0 && column + 2 + next_width + p->shape.rank <= LINE_WIDTH) {
        text_append(p->out, ", ", 2);
        return;
    }
    text_append(p->out, ",\n", 2);
    for (int i = 1; i < newlines; i++) text_append(p->out, "\n", 1);
    p->line_start = p->out->length;
    text_printf(p->out, "%*s", axis + 1, "");
}

static void print_axis(formatter *p, int axis) {
    if (axis == p->shape.rank) {
        int spaces = trailing_spaces(p, p->next_field);
        text_printf(p->out, "%*s%*s", p->width - spaces, p->next_field, spaces, "");
        p->next_field += strlen(p->next_field) + 1;
        return;
    }
    text_append(p->out, "[", 1);
    for (int64_t i = 0; i < p->shape.at[axis]; i++) {
        if (i == EDGE_ITEMS && (p->elided >> axis & 1)) {
            separate(p, axis, 3);
            text_append(p->out, "...", 3);
        }
        if (i > 0) separate(p, axis, p->width);
        print_axis(p, axis + 1);
    }
    text_append(p->out, "]", 1);
}

/* The first and the last items of each long axis. */
static node *corners(node *x, axis_set *elided) {
    for (int axis = 0; x && axis < x->rank; axis++) {
        if (x->extents[axis] <= 2 * EDGE_ITEMS) continue;
        node *edges[] = {node_slice(x, axis, 0, EDGE_ITEMS, 1),
                         node_slice(x, axis, x->extents[axis] - EDGE_ITEMS, EDGE_ITEMS, 1)};
        x = node_concat(edges, 2, axis);
        *elided |= 1U << axis;
    }
    return x;
}

static ty_status format_node(node *x, text *out) {
    formatter p = {.out = out};
    if (x && sym_is_constant(x->count) && x->count > MOST_ELEMENTS) x = corners(x, &p.elided);
    if (!x) return error_status();
    p.shape = node_shape(x);
    /* A dynamic count belongs to a trace, where the read fails and says so. */
    size_t count = sym_is_constant(x->count) ? (size_t)x->count : 0;
    char *elements = memory_zeroed(count, dtype_size(x->dtype));
    ty_status status = elements ? tensor_read_node(x, elements) : error_status();
    if (status == TY_OK) make_fields(&p, elements, count, x->dtype);
    if (p.fields.length > 0 && !p.fields.failed) {
        measure_fields(&p);
        print_axis(&p, 0);
    } else {
        text_append(out, "[]", 2);
    }
    out->failed |= p.fields.failed;
    text_free(&p.fields);
    memory_free(elements);
    return status;
}

static ty_status format_tensor(call *c, ty_tensor *t, text *out) {
    node *x = call_input(c, t);
    TRY(format_node(x, out));
    int axis = ty_growable_axis(t);
    if (axis >= 0) text_printf(out, " (length %" PRId64 ", capacity %" PRId64 ")", x->extents[axis], ty_capacity(t));
    return out->failed ? TY_ERROR_MEMORY : TY_OK;
}

ty_status ty_print(ty_tensor *t) {
    call c = call_begin("print");
    text out = {0};
    ty_status status = format_tensor(&c, t, &out);
    if (status == TY_OK && puts(out.bytes) == EOF) status = error_set(TY_ERROR_IO, "cannot write to stdout");
    text_free(&out);
    status = call_end(&c, status);
    if (status != TY_OK) fprintf(stderr, "%s\n", ty_last_error());
    return status;
}

ty_status ty_format(ty_tensor *t, char *destination, size_t capacity, size_t *length) {
    call c = call_begin("format");
    text out = {0};
    return call_text(&c, format_tensor(&c, t, &out), &out, destination, capacity, length);
}
