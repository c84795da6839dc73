#include "backends/cuda/prelude.h"

#include "base/dtype.h"

#define DEVICE "static __device__ __forceinline__ "
#define SHARED_ADDRESS(pointer) "\"r\"((u32)__cvta_generic_to_shared(" pointer "))"

/* The instruction's first source goes in the upper half. */
#define NARROW_PAIR(type)                                                                                              \
    DEVICE "void to_" type "x2(" type " *to, f32 low, f32 high) {\n"                                                   \
           "    u32 w; asm(\"cvt.rn." type                                                                             \
           "x2.f32 %0, %1, %2;\" : \"=r\"(w) : \"f\"(high), \"f\"(low)); memcpy(to, &w, 4);\n"                         \
           "}\n"

#define DOT(type_of_a)                                                                                                 \
    DEVICE "i32 dot_" type_of_a "(u32 a, u32 b, i32 c) {\n"                                                            \
           "    i32 d; asm(\"dp4a." type_of_a                                                                          \
           ".s32 %0, %1, %2, %3;\" : \"=r\"(d) : \"r\"(a), \"r\"(b), \"r\"(c)); return d;\n"                           \
           "}\n"

#define MMA_HEAD(name) DEVICE "void " name "(f32 *d, const u32 *a, const u32 *b, const f32 *c) {\n"
#define MMA_RESULTS "\"=f\"(d[0]), \"=f\"(d[1]), \"=f\"(d[2]), \"=f\"(d[3])"
#define MMA_ADDENDS(c) "\"f\"(" c "[0]), \"f\"(" c "[1]), \"f\"(" c "[2]), \"f\"(" c "[3])"
#define MMA(form, a, b)                                                                                                \
    "    asm volatile(\"mma.sync.aligned." form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%11,%12,%13};\"\n"       \
    "        : " MMA_RESULTS "\n"                                                                                      \
    "        : \"r\"(" a "[0]), \"r\"(" a "[1]), \"r\"(" a "[2]), \"r\"(" a "[3]), \"r\"(" b "[0]), \"r\"(" b          \
    "[1]), " MMA_ADDENDS("c") ");\n"
/* sm_75 has only half of the depth. */
#define MMA_HALF_DEPTH(a_low, a_high, b, addends)                                                                      \
    "    asm volatile(\"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "               \
    "{%7,%8,%9,%10};\"\n"                                                                                              \
    "        : " MMA_RESULTS " : \"r\"(" a_low "), \"r\"(" a_high "), \"r\"(" b "), " MMA_ADDENDS(addends) ");\n"

// clang-format off
static const char *const parts_text[PRELUDE_PART_COUNT] = {
    [PRELUDE_BITCAST] =
        "template <class To, class From> " DEVICE "To bitcast(From x) { To y; memcpy(&y, &x, sizeof y); return y; }\n",
    [PRELUDE_OPAQUE] =
        "template <class T> " DEVICE "T opaque(T x) {\n"
        "    if (sizeof x > 4) { u64 y = x; asm(\"\" : \"+l\"(y)); return y; }\n"
        "    u32 y = x; asm(\"\" : \"+r\"(y)); return y;\n"
        "}\n",
    /* In PTX, because the compiler may split up a vector access that is written in C. */
    [PRELUDE_VECTORS] =
        "#define AT(space, pointer) \"l\"(__cvta_generic_to_##space(pointer))\n"
        "#define LOAD(bytes, to, ...) { u32 w[4]; asm volatile(__VA_ARGS__ : \"memory\"); memcpy(to, w, bytes); }\n"
        "#define STORE(bytes, from, ...) { u32 w[4]; memcpy(w, from, bytes); asm volatile(__VA_ARGS__ : \"memory\"); }\n"
        "#define LOAD4(s, p, v) LOAD(4, v, \"ld.\" #s \".b32 %0, [%1];\" : \"=r\"(w[0]) : AT(s, p))\n"
        "#define LOAD8(s, p, v) LOAD(8, v, \"ld.\" #s \".v2.b32 {%0,%1}, [%2];\" : \"=r\"(w[0]), \"=r\"(w[1]) : AT(s, p))\n"
        "#define LOAD16(s, p, v) LOAD(16, v, \"ld.\" #s \".v4.b32 {%0,%1,%2,%3}, [%4];\" \\\n"
        "    : \"=r\"(w[0]), \"=r\"(w[1]), \"=r\"(w[2]), \"=r\"(w[3]) : AT(s, p))\n"
        "#define STORE4(s, p, v) STORE(4, v, \"st.\" #s \".b32 [%0], %1;\" :: AT(s, p), \"r\"(w[0]))\n"
        "#define STORE8(s, p, v) STORE(8, v, \"st.\" #s \".v2.b32 [%0], {%1,%2};\" :: AT(s, p), \"r\"(w[0]), \"r\"(w[1]))\n"
        "#define STORE16(s, p, v) STORE(16, v, \"st.\" #s \".v4.b32 [%0], {%1,%2,%3,%4};\" \\\n"
        "    :: AT(s, p), \"r\"(w[0]), \"r\"(w[1]), \"r\"(w[2]), \"r\"(w[3]))\n",
    [PRELUDE_F16] =
        DEVICE "f32 from_f16(f16 x) { f32 y; asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(y) : \"h\"(x)); return y; }\n"
        DEVICE "f16 to_f16(f32 x) { f16 y; asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(y) : \"f\"(x)); return y; }\n"
        "#if __CUDA_ARCH__ >= 800\n"
        NARROW_PAIR("f16")
        "#else\n"
        DEVICE "void to_f16x2(f16 *to, f32 low, f32 high) { to[0] = to_f16(low); to[1] = to_f16(high); }\n"
        "#endif\n",
    [PRELUDE_BF16] =
        DEVICE "bf16 to_bf16(f32 x) { bf16 y; asm(\"cvt.rn.bf16.f32 %0, %1;\" : \"=h\"(y) : \"f\"(x)); return y; }\n"
        NARROW_PAIR("bf16"),
    [PRELUDE_MAXIMUM] =
        DEVICE "f32 maximum(f32 a, f32 b) {\n"
        "#if __CUDA_ARCH__ >= 800\n"
        "    f32 y; asm(\"max.NaN.f32 %0, %1, %2;\" : \"=f\"(y) : \"f\"(a), \"f\"(b)); return y;\n"
        "#else\n"
        "    return a != a || a > b ? a : b;\n"
        "#endif\n"
        "}\n",
    [PRELUDE_ROUGH_EXP2] =
        DEVICE "f32 rough_exp2(f32 x) { f32 y; asm(\"ex2.approx.ftz.f32 %0, %1;\" : \"=f\"(y) : \"f\"(x)); return y; }\n",
    [PRELUDE_DOT] =
        DOT("u32")
        DOT("s32"),
    [PRELUDE_COPY] =
        DEVICE "void copy_start(void *to, const void *from) {\n"
        "    asm volatile(\"cp.async.cg.shared.global [%0], [%1], 16;\"\n"
        "        :: " SHARED_ADDRESS("to") ", \"l\"(__cvta_generic_to_global(from)) : \"memory\");\n"
        "}\n"
        DEVICE "void copy_start(void *to, const void *from, bool reads) {\n"
        "    asm volatile(\"cp.async.cg.shared.global [%0], [%1], 16, %2;\"\n"
        "        :: " SHARED_ADDRESS("to") ", \"l\"(__cvta_generic_to_global(from)), \"r\"(reads ? 16 : 0) : \"memory\");\n"
        "}\n",
    [PRELUDE_MATRIX_LOAD] =
        "#define LOAD_MATRICES(to, from, modifier) \\\n"
        "    asm volatile(\"ldmatrix.sync.aligned.m8n8.x4\" modifier \".shared.b16 {%0,%1,%2,%3}, [%4];\" \\\n"
        "        : \"=r\"(to[0]), \"=r\"(to[1]), \"=r\"(to[2]), \"=r\"(to[3]) : " SHARED_ADDRESS("from") " : \"memory\")\n",
    [PRELUDE_MMA_F16] =
        MMA_HEAD("mma_f16")
        "#if __CUDA_ARCH__ >= 800\n"
        MMA("m16n8k16.row.col.f32.f16.f16.f32", "a", "b")
        "#else\n"
        MMA_HALF_DEPTH("a[0]", "a[1]", "b[0]", "c")
        MMA_HALF_DEPTH("a[2]", "a[3]", "b[1]", "d")
        "#endif\n"
        "}\n",
    [PRELUDE_MMA_BF16] =
        MMA_HEAD("mma_bf16")
        MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "a", "b")
        "}\n",
    [PRELUDE_MMA_TF32] =
        DEVICE "u32 tf32(u32 x) { u32 y; asm(\"cvt.rna.tf32.f32 %0, %1;\" : \"=r\"(y) : \"f\"(__uint_as_float(x))); return y; }\n"
        MMA_HEAD("mma_f32")
        "    u32 x[] = {tf32(a[0]), tf32(a[1]), tf32(a[2]), tf32(a[3])}, y[] = {tf32(b[0]), tf32(b[1])};\n"
        MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "x", "y")
        "}\n",
    /* Of a factor of wgmma, in units of 16 bytes: its address, the steps to the next panel and to the next 8 rows, and
     * then the swizzle of 128 bytes. */
    [PRELUDE_DESCRIPTOR] =
        DEVICE "u64 descriptor(const void *at, i32 offset, u32 panel_bytes) {\n"
        "    u32 low = ((u32)__cvta_generic_to_shared(at) & 0x3ffff) / 16 + offset / 16 + (panel_bytes / 16 << 16);\n"
        "    return low | (u64)(1024 / 16) << 32 | 1ull << 62;\n"
        "}\n",
};
// clang-format on

/* Kernels call each dtype by Tarry's name for it. There is a line for each kind. */
static void print_types(text *out) {
    for (int d = 0; d < DTYPE_COUNT; d++) {
        const dtype_names *names = dtype_names_of((ty_dtype)d);
        bool ends_line = d + 1 == DTYPE_COUNT || dtype_kind_of((ty_dtype)(d + 1)) != dtype_kind_of((ty_dtype)d);
        if (names->cuda) text_printf(out, "typedef %s %s;%c", names->cuda, names->tarry, ends_line ? '\n' : ' ');
    }
}

void prelude_print(text *out, unsigned parts) {
    print_types(out);
    for (int part = 0; part < PRELUDE_PART_COUNT; part++)
        if (parts >> part & 1) text_printf(out, "%s", parts_text[part]);
}
