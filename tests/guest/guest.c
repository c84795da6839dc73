#include "guest.h"

#include <glob.h>
#include <stdio.h>

enum { SIDE = 160, FORM_BITS = 10 };

bool succeeded(ty_status status) {
    if (status != TY_OK) fprintf(stderr, "%s\n", ty_last_error());
    return status == TY_OK;
}

bool computes_rightly(int form) {
    ty_scope scope = ty_scope_open();
    ty_tensor *x = ty_contiguous(ty_triu(ty_ones(TY_DIMS(SIDE, SIDE), TY_F32), 0)), *y = ty_matmul(x, x);
    float expected = SIDE, found = 0;
    for (int bit = 0; bit < FORM_BITS; bit++) {
        y = form >> bit & 1 ? ty_mul(y, ty_float(2)) : ty_add(y, ty_float(3));
        expected = form >> bit & 1 ? expected * 2 : expected + 3;
    }
    ty_tensor *corner = ty_select(ty_select(y, 0, 0), 0, -1);
    bool read = succeeded(ty_eval(&y, 1)) && succeeded(ty_read(corner, &found, sizeof found, TY_F32));
    ty_scope_close(scope);
    return read && found == expected;
}

void expect_passed(pid_t child) { assert_string_equal(expect_outcome(process_wait(child), 0, "").err, ""); }

char **files_matching(const char *pattern, size_t *count) {
    static glob_t found;
    globfree(&found);
    glob(scratch(pattern), GLOB_PERIOD, NULL, &found);
    *count = found.gl_pathc;
    return found.gl_pathv;
}
