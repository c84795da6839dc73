/* The table of operators, which is those of the files in operators/ one after another. */
#include "operator.h"

#include <string.h>
#include <tarry/onnx.h>

#define TABLES(X)                                                                                                      \
    X(activations)                                                                                                     \
    X(attention)                                                                                                       \
    X(constants)                                                                                                       \
    X(control)                                                                                                         \
    X(determinant)                                                                                                     \
    X(elementwise)                                                                                                     \
    X(gguf_blocks)                                                                                                     \
    X(indexing)                                                                                                        \
    X(linear_attention)                                                                                                \
    X(losses)                                                                                                          \
    X(norms)                                                                                                           \
    X(packed)                                                                                                          \
    X(patches)                                                                                                         \
    X(products)                                                                                                        \
    X(quantized)                                                                                                       \
    X(random)                                                                                                          \
    X(recurrent)                                                                                                       \
    X(reductions)                                                                                                      \
    X(resize)                                                                                                          \
    X(roi_align)                                                                                                       \
    X(shapes)                                                                                                          \
    X(signal)                                                                                                          \
    X(suppression)                                                                                                     \
    X(vendor_attention)                                                                                                \
    X(vendor_fusions)                                                                                                  \
    X(vendor_quantized)                                                                                                \
    X(windows)

#define DECLARE(name) extern const onnx_operator onnx_##name##_operators[];
#define LIST(name) onnx_##name##_operators,

TABLES(DECLARE)

static const onnx_operator *const tables[] = {TABLES(LIST)};

const onnx_operator *onnx_find_operator(const char *domain, const char *type) {
    size_t length = strlen(domain);
    if (strchr(type, '.')) return NULL;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const onnx_operator *row = tables[i]; row->name; row++) {
            bool in_domain = length == 0 || (strncmp(row->name, domain, length) == 0 && row->name[length] == '.');
            const char *own = in_domain ? row->name + length + (length > 0) : NULL;
            if (own && own[0] == type[0] && strcmp(own, type) == 0) return row;
        }
    }
    return NULL;
}

const char *ty_onnx_operator(size_t index, int *since) {
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const onnx_operator *row = tables[i]; row->name; row++) {
            if (index-- > 0) continue;
            if (since) *since = row->since;
            return row->name;
        }
    }
    return NULL;
}
