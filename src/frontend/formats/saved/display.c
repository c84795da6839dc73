#include "frontend/formats/saved/display.h"

#include "base/dtype.h"

#include <inttypes.h>
#include <string.h>

/* The bytes of a character that must not be shown: C0 and C1 controls, and those that reorder text. */
static size_t unsafe_bytes(const char *at) {
    const unsigned char *c = (const unsigned char *)at;
    if (c[0] < ' ' || c[0] == 0x7f || strchr("\"\\&", c[0])) return 1;
    if (strncmp(at, "*/", 2) == 0 || strncmp(at, "/*", 2) == 0 || strncmp(at, "??", 2) == 0) return 1;
    if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) return 2;
    bool reorders = c[0] == 0xe2 &&
                    ((c[1] == 0x80 && c[2] >= 0xa8 && c[2] <= 0xae) || (c[1] == 0x81 && c[2] >= 0xa6 && c[2] <= 0xa9));
    return reorders ? 3 : 0;
}

void display_name(text *out, const char *name) {
    while (*name) {
        size_t unsafe = unsafe_bytes(name);
        text_append(out, unsafe ? "_" : name, 1);
        name += unsafe ? unsafe : 1;
    }
}

void display_type(text *out, const ty_tensor_info *info) {
    text_printf(out, "%s (", dtype_name(info->dtype));
    for (int i = 0; i < info->shape.rank; i++) {
        if (i) text_printf(out, ", ");
        if (info->dynamic[i]) display_name(out, info->dynamic[i]);
        text_printf(out, "%s%" PRId64, info->dynamic[i] ? " <= " : "", info->shape.at[i]);
    }
    text_printf(out, ")");
}
