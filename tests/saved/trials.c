#include "trials.h"

#include "process.h"
#include "scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A number stays one, since its copy would be a tensor. */
static ty_tensor *copy_of(ty_tensor *t) { return ty_backend_of(t) == TY_BACKEND_ANY ? t : ty_clone(t); }

trial trial_call(ty_function *f, ty_tensor *const *in) {
    trial t = {0};
    size_t inputs = ty_function_count(f, TY_ROLE_INPUT);
    for (size_t i = 0; i < inputs; i++) {
        t.in[i] = in[i];
        t.in_afterwards[i] = copy_of(in[i]);
    }
    t.status = ty_call(f, t.in_afterwards, inputs, t.out, ty_function_count(f, TY_ROLE_OUTPUT));
    return t;
}

ty_function *expect_load(const char *path, const ty_load_options *options) {
    ty_function *f = ty_function_load(path, options);
    expect_ok(f ? TY_OK : ty_last_status());
    return f;
}

void expect_match(ty_tensor *found, ty_tensor *expected, double tolerance) {
    expect_dtype(found, ty_dtype_of(expected));
    if (tolerance > 0 && ty_dtype_of(expected) >= TY_F16)
        expect_close(found, expected, tolerance);
    else
        expect_same(found, expected);
}

void expect_repeats(ty_function *f, const trial *trials, size_t count, double tolerance) {
    for (const trial *t = trials; t < trials + count; t++) {
        trial again = trial_call(f, t->in);
        if (t->status == TY_OK) expect_ok(again.status);
        assert_int_equal(again.status, t->status);
        for (size_t i = 0; i < ty_function_count(f, TY_ROLE_INPUT); i++)
            expect_match(again.in_afterwards[i], t->in_afterwards[i], tolerance);
        for (size_t i = 0; t->status == TY_OK && i < ty_function_count(f, TY_ROLE_OUTPUT); i++)
            expect_match(again.out[i], t->out[i], tolerance);
    }
}

static outcome shell(const char *command) {
    return process_wait(process_start((const char *const[]){"/bin/sh", "-c", command, NULL}));
}

const char *expect_shell(const char *command) { return expect_outcome(shell(command), 0, "").out; }

toolchain native_tools(void) { return (toolchain){getenv("TEST_CC") ? getenv("TEST_CC") : "cc", ""}; }

bool has_aarch64_tools(void) {
    return shell("command -v qemu-aarch64 && command -v aarch64-linux-gnu-gcc").status == 0;
}

toolchain aarch64_tools(void) {
    if (!has_aarch64_tools()) skip();
    return (toolchain){"aarch64-linux-gnu-gcc -static", "qemu-aarch64"};
}

/* The entry point's arguments for one trial, as docs/guide/export.md orders them; see host.c for how they travel. */
typedef struct arguments {
    size_t pointer_count, axis_count;
    struct pointer {
        size_t room;
        ty_tensor *before, *after; /* NULL for no matter */
    } pointers[3 * TRIAL_TENSORS];
    const char *axis_names[TRIAL_TENSORS];
    int64_t axes[TRIAL_TENSORS];
} arguments;

static size_t bytes_of(const ty_tensor *t) { return (size_t)ty_numel(t) * ty_dtype_size(ty_dtype_of(t)); }

static bool is_axis(const arguments *a, const char *name) {
    for (size_t i = 0; i < a->axis_count; i++)
        if (strcmp(a->axis_names[i], name) == 0) return true;
    return false;
}

static void add_input(arguments *a, const ty_tensor_info *info, ty_tensor *before, ty_tensor *after) {
    a->pointers[a->pointer_count++] = (struct pointer){bytes_of(before), before, after};
    for (int i = 0; i < info->shape.rank; i++) {
        if (!info->dynamic[i] || is_axis(a, info->dynamic[i])) continue;
        a->axis_names[a->axis_count] = info->dynamic[i];
        a->axes[a->axis_count++] = ty_extent(before, i);
    }
}

static void add_output(arguments *a, const ty_tensor_info *info, ty_tensor *expected) {
    size_t room = ty_dtype_size(info->dtype);
    for (int i = 0; i < info->shape.rank; i++) {
        bool unknown = !expected || (info->dynamic[i] && strcmp(info->dynamic[i], "?") == 0);
        room *= (size_t)(unknown ? info->shape.at[i] : ty_extent(expected, i));
    }
    a->pointers[a->pointer_count++] = (struct pointer){room, NULL, expected};
}

static void add_shape(arguments *a, const ty_tensor_info *info, ty_tensor *expected) {
    bool reported = false;
    for (int i = 0; i < info->shape.rank; i++) reported |= info->dynamic[i] && !is_axis(a, info->dynamic[i]);
    ty_tensor *shape =
        expected ? tensor_from_integers((ty_dims[]) { ty_shape(expected) } -> at, (size_t)info->shape.rank) : NULL;
    if (reported)
        a->pointers[a->pointer_count++] = (struct pointer){(size_t)info->shape.rank * sizeof(int64_t), NULL, shape};
}

static arguments arguments_of(const ty_function *f, const trial *t) {
    arguments a = {0};
    for (size_t i = 0; i < ty_function_count(f, TY_ROLE_INPUT); i++)
        add_input(&a, ty_function_info(f, TY_ROLE_INPUT, i), t->in[i], t->in_afterwards[i]);
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < ty_function_count(f, TY_ROLE_OUTPUT); i++)
            (pass ? add_shape : add_output)(&a, ty_function_info(f, TY_ROLE_OUTPUT, i),
                                            t->status == TY_OK ? t->out[i] : NULL);
    return a;
}

static void put_number(FILE *request, int64_t number) {
    assert_int_equal(fwrite(&number, sizeof number, 1, request), 1);
}

static void put_call(FILE *request, const arguments *a, int threads) {
    put_number(request, threads);
    for (size_t i = 0; i < a->axis_count; i++) put_number(request, a->axes[i]);
    for (const struct pointer *p = a->pointers; p < a->pointers + a->pointer_count; p++) {
        put_number(request, (int64_t)p->room);
        put_number(request, p->before != NULL);
        if (p->before)
            assert_int_equal(fwrite(check_read(HERE, p->before, ty_dtype_of(p->before)), 1, p->room, request), p->room);
    }
}

static const char *listed(const char *array, size_t count) {
    return count == 0 ? "" : formatted("%s%s[%zu],", listed(array, count - 1), array, count - 1);
}

static const char *expect_reply(const char *reply, const arguments *a, ty_status status, double tolerance) {
    assert_int_equal(*reply++, status);
    for (const struct pointer *p = a->pointers; p < a->pointers + a->pointer_count; reply += p++->room)
        if (p->after)
            expect_match(ty_from_data(reply, bytes_of(p->after), ty_shape(p->after), ty_dtype_of(p->after)), p->after,
                         tolerance);
    return reply;
}

void expect_export_repeats(const ty_function *loaded, toolchain tools, const trial *trials, size_t count,
                           double tolerance) {
    FILE *request = fopen(scratch("request"), "wb");
    assert_non_null(request);
    arguments a = {0};
    for (size_t i = 0; i < count; i++) {
        a = arguments_of(loaded, &trials[i]);
        put_call(request, &a, i % 2 ? 3 : 1);
    }
    assert_int_equal(fclose(request), 0);
    expect_shell(formatted("cd '%s' && %s -Wall -Wextra -Werror -I. '-DPOINTERS=%s' '-DAXES=%s' -DPOINTER_COUNT=%zu "
                           "-DAXIS_COUNT=%zu '%s' f.o -o host -lm -pthread && %s ./host <request >reply",
                           scratch("."), tools.compiler, listed("pointers", a.pointer_count),
                           listed("axes", a.axis_count), a.pointer_count, a.axis_count, source_path("saved/host.c"),
                           tools.runner));
    const char *reply = contents_of(scratch("reply"), NULL);
    for (size_t i = 0; i < count; i++) {
        a = arguments_of(loaded, &trials[i]);
        reply = expect_reply(reply, &a, trials[i].status, tolerance);
    }
}
