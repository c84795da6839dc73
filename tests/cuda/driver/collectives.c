/* Instructions that a whole warp runs together: shuffles, ldmatrix and mma.
 *
 * The fragment layouts are shapes and strides, as CUTLASS states them (cute/atom/mma_traits_sm80.hpp and
 * copy_traits_sm75.hpp). Tarry's generator works from the PTX manual's formulas, so the two cannot share a mistake. */
#include "machine.h"

/* Maps a number, taken apart by `shape` with the first mode fastest, to the sum of its parts times `stride`. */
typedef struct layout {
    int shape[3], stride[3];
} layout;

/* The place of a lane's value in a matrix is the sum of the two. */
typedef struct fragment {
    layout lane, value;
} fragment;

static int layout_at(const layout *l, int number) {
    int place = 0;
    for (size_t i = 0; i < COUNT_OF(l->shape) && l->shape[i]; i++) {
        place += number % l->shape[i] * l->stride[i];
        number /= l->shape[i];
    }
    return place;
}

/* A is M by K, B is N by K and C is M by N, each with its first axis fastest. */
enum { MMA_M = 16, MMA_N = 8, MMA_MAX_K = 16 };

typedef struct mma_atom {
    int k;
    fragment a, b;
} mma_atom;

static const fragment accumulator = {{{4, 8}, {32, 1}}, {{2, 2}, {16, 8}}};
static const mma_atom half_k8 = {8, {{{4, 8}, {32, 1}}, {{2, 2}, {16, 8}}}, {{{4, 8}, {16, 1}}, {{2}, {8}}}};
static const mma_atom half_k16 = {
    16, {{{4, 8}, {32, 1}}, {{2, 2, 2}, {16, 8, 128}}}, {{{4, 8}, {16, 1}}, {{2, 2}, {8, 64}}}};
static const mma_atom tf32_k8 = {8, {{{4, 8}, {16, 1}}, {{2, 2}, {8, 64}}}, {{{4, 8}, {8, 1}}, {{2}, {32}}}};

/* In bits, of the 16-byte rows that the lanes name, laid end to end. */
static const fragment loaded_plain = {{{32}, {32}}, {{32, 4}, {1, 1024}}};
static const fragment loaded_transposed = {{{4, 8}, {256, 16}}, {{16, 2, 4}, {1, 128, 1024}}};

static void gather(const warp *w, const operand *o, const fragment *f, ptx_type type, double *matrix) {
    int per_register = 32 / type.bits;
    int lane_places[WARP_LANES];
    for (int lane = 0; lane < WARP_LANES; lane++) lane_places[lane] = layout_at(&f->lane, lane);
    for (int value = 0; value < o->count * per_register; value++) {
        const uint64_t *bits = w->registers[o->registers[value / per_register]];
        double *places = matrix + layout_at(&f->value, value);
        int shift = value % per_register * type.bits;
        for (int lane = 0; lane < WARP_LANES; lane++)
            places[lane_places[lane]] = convert_to_double(bits[lane] >> shift, type);
    }
}

void mma_gather_first_factor(const warp *w, const operand *o, ptx_type type, double *matrix) {
    gather(w, o, &half_k16.a, type, matrix);
}

int mma_result_place(int lane, int value) {
    return layout_at(&accumulator.lane, lane) + layout_at(&accumulator.value, value);
}

static void multiply_matrices(warp *w, const instruction *in, const mma_atom *atom, ptx_type type) {
    double a[MMA_M * MMA_MAX_K] = {0};
    double b[MMA_N * MMA_MAX_K] = {0};
    double c[MMA_M * MMA_N] = {0};
    gather(w, &in->operands[1], &atom->a, type, a);
    gather(w, &in->operands[2], &atom->b, type, b);
    gather(w, &in->operands[3], &accumulator, (ptx_type){TYPE_FLOAT, 32, false}, c);
    for (int k = 0; k < atom->k; k++)
        for (int n = 0; n < MMA_N; n++)
            for (int m = 0; m < MMA_M; m++) c[n * MMA_M + m] += a[k * MMA_M + m] * b[k * MMA_N + n];
    for (int lane = 0; lane < WARP_LANES; lane++) {
        const double *places = c + layout_at(&accumulator.lane, lane);
        for (int value = 0; value < in->operands[0].count; value++)
            w->registers[in->operands[0].registers[value]][lane] =
                bits_of_float((float)places[layout_at(&accumulator.value, value)]);
    }
    counts.matrix_products++;
    counts.matrix_multiply_adds += (int64_t)MMA_M * MMA_N * atom->k;
}

static void mma_f16_k8(warp *w, const instruction *in) {
    multiply_matrices(w, in, &half_k8, (ptx_type){TYPE_FLOAT, 16, false});
}

static void mma_f16_k16(warp *w, const instruction *in) {
    multiply_matrices(w, in, &half_k16, (ptx_type){TYPE_FLOAT, 16, false});
}

static void mma_bf16_k16(warp *w, const instruction *in) {
    multiply_matrices(w, in, &half_k16, (ptx_type){TYPE_BFLOAT, 16, false});
}

static void mma_tf32_k8(warp *w, const instruction *in) {
    multiply_matrices(w, in, &tf32_k8, (ptx_type){TYPE_TF32, 32, false});
}

static void load_matrices(warp *w, const instruction *in) {
    enum { ROW_HALVES = 8, ROWS = 8 };
    uint16_t halves[WARP_LANES * ROW_HALVES];
    lanes addresses = {0};
    int rows = in->vector * ROWS;
    for (int lane = 0; lane < rows; lane++) {
        addresses[lane] = source(w, in, 1)[lane] + (uint64_t)in->operands[1].offset;
        memcpy(&halves[(ptrdiff_t)lane * ROW_HALVES],
               access_lane(w, in, lane, in->space, addresses[lane], 16, TOUCH_READ), 16);
    }
    const fragment *f = in->modifiers & HAS_TRANSPOSE ? &loaded_transposed : &loaded_plain;
    for (int i = 0; i < in->vector; i++) {
        int low = layout_at(&f->value, 32 * i) / 16;
        int high = layout_at(&f->value, 32 * i + 16) / 16;
        for (int lane = 0; lane < WARP_LANES; lane++) {
            const uint16_t *places = halves + layout_at(&f->lane, lane) / 16;
            w->registers[in->operands[0].registers[i]][lane] = (uint64_t)places[high] << 16 | places[low];
        }
    }
    access_count(SPACE_SHARED, addresses, ALL_LANES >> (WARP_LANES - rows), 16);
    counts.matrix_loads++;
}

static void require_whole_warp(const warp *w, const instruction *in) {
    for (int lane = 0; lane < WARP_LANES; lane++)
        if ((lane_set)source(w, in, in->operand_count - 1)[lane] != ALL_LANES)
            machine_fault(w, in, lane, CUDA_ERROR_NOT_SUPPORTED, "a member mask that leaves out some lanes");
}

typedef enum shuffle_mode { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX } shuffle_mode;

static void shuffle(warp *w, const instruction *in, shuffle_mode mode) {
    require_whole_warp(w, in);
    lanes values;
    lanes in_range;
    for (int lane = 0; lane < WARP_LANES; lane++) {
        int b = (int)(source(w, in, 2)[lane] & 31);
        int clamp = (int)(source(w, in, 3)[lane] & 31);
        int segment = (int)(source(w, in, 3)[lane] >> 8 & 31);
        int bound = (lane & segment) | (clamp & ~segment);
        const int from[] = {lane - b, lane + b, lane ^ b, (lane & segment) | (b & ~segment)};
        in_range[lane] = mode == SHUFFLE_UP ? from[mode] >= bound : from[mode] <= bound;
        values[lane] = source(w, in, 1)[in_range[lane] ? from[mode] : lane];
    }
    write_register(w, in->operands[0].registers[0], values);
    if (in->operands[0].count == 2) write_register(w, in->operands[0].registers[1], in_range);
    counts.shuffles++;
}

static void shuffle_up(warp *w, const instruction *in) { shuffle(w, in, SHUFFLE_UP); }
static void shuffle_down(warp *w, const instruction *in) { shuffle(w, in, SHUFFLE_DOWN); }
static void shuffle_butterfly(warp *w, const instruction *in) { shuffle(w, in, SHUFFLE_BUTTERFLY); }
static void shuffle_index(warp *w, const instruction *in) { shuffle(w, in, SHUFFLE_INDEX); }

const opcode warp_opcodes[] = {
    {"shfl.sync.up", 5, 0, shuffle_up, FLOW_COLLECTIVE},
    {"shfl.sync.down", 5, 0, shuffle_down, FLOW_COLLECTIVE},
    {"shfl.sync.bfly", 5, 0, shuffle_butterfly, FLOW_COLLECTIVE},
    {"shfl.sync.idx", 5, 0, shuffle_index, FLOW_COLLECTIVE},
    {"ldmatrix.sync.aligned.m8n8", 2, HAS_VECTOR | HAS_TRANSPOSE | HAS_SPACE, load_matrices, FLOW_COLLECTIVE},
    {"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", 4, 0, mma_f16_k8, FLOW_COLLECTIVE},
    {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", 4, 0, mma_f16_k16, FLOW_COLLECTIVE},
    {"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", 4, 0, mma_bf16_k16, FLOW_COLLECTIVE},
    {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", 4, 0, mma_tf32_k8, FLOW_COLLECTIVE},
    {NULL, 0, 0, NULL, FLOW_NEXT},
};
