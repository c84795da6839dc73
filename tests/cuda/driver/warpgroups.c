/* Hopper's wgmma. Each warp works out its own 16 rows at once, and reads the factors again when it waits, so that a
 * write to them in the meantime is a race. The layouts are CUTLASS's (cute/atom/mma_traits_sm90_gmma.hpp). */
#include "machine.h"

enum { WARPS = 4, ROWS = 16, DEPTH = 16, MOST_COLUMNS = 256, UNIT_BYTES = 16, UNIT_HALVES = 8, SWIZZLE_128 = 1 };

static uint64_t uniform(const warp *w, const instruction *in, int number) {
    const uint64_t *values = source(w, in, number);
    for (int lane = 1; lane < WARP_LANES; lane++)
        if (values[lane] != values[0])
            machine_fault(w, in, lane, CUDA_ERROR_LAUNCH_FAILED, "the lanes differ in a descriptor");
    return values[0];
}

/* In units, with Swizzle<3,4,3> on the address in bytes:
 *     K-major    ((8,m),2):((8,stride),1)
 *     MN-major   ((8,m),(8,2)):((1,leading),(8,stride))
 * A descriptor has only 18 bits of the address. */
static uint64_t unit_address(uint64_t descriptor, bool transposed, int position, int k) {
    uint64_t start = descriptor & 0x3fff, leading = descriptor >> 16 & 0x3fff, stride = descriptor >> 32 & 0x3fff;
    uint64_t across = (uint64_t)(transposed ? position / UNIT_HALVES : position);
    uint64_t along = (uint64_t)(transposed ? k : k / UNIT_HALVES);
    uint64_t unit = transposed ? across % 8 + across / 8 * leading + along % 8 * 8 + along / 8 * stride
                               : across % 8 * 8 + across / 8 * stride + along;
    uint64_t address = (start + unit) * UNIT_BYTES;
    return DYNAMIC_SHARED_BASE + (address ^ (address >> 3 & 0x70));
}

/* `count` positions from `first`, into [k][position]. */
static void read_factor(warp *w, const instruction *in, int number, bool transposed, int first, int count,
                        double *matrix) {
    uint64_t descriptor = uniform(w, in, number);
    if (descriptor >> 62 != SWIZZLE_128 || (descriptor >> 49 & 7) != 0)
        machine_fault(w, in, 0, CUDA_ERROR_NOT_SUPPORTED, "a kind of descriptor that the stand-in lacks");
    for (int k = 0; k < DEPTH; k += transposed ? 1 : UNIT_HALVES) {
        for (int position = 0; position < count; position += transposed ? UNIT_HALVES : 1) {
            uint64_t address = unit_address(descriptor, transposed, first + position, k);
            uint16_t halves[UNIT_HALVES];
            memcpy(halves, access_lane(w, in, 0, SPACE_SHARED, address, UNIT_BYTES, TOUCH_READ), UNIT_BYTES);
            *APPEND(w->factor_reads, w->factor_read_count) = (pending_read){w->products_committed, address};
            for (int i = 0; i < UNIT_HALVES; i++)
                matrix[k * count + position + i * (transposed ? 1 : count)] =
                    convert_to_double(halves[i], in->source_type);
        }
    }
}

/* The operands: sums, A, B, whether to add, two scales, then whether A is transposed unless it is in registers, and B.
 */
static void multiply(warp *w, const instruction *in) {
    const bool in_registers = in->operands[1].count > 1, adds = source(w, in, 3)[0];
    const int columns = in->vector, *sums = w->block->launch->kernel->module->long_vectors + in->operands[0].offset;
    if (in->operand_count != (in_registers ? 7 : 8) || in->operands[0].count != columns / 2 ||
        source(w, in, 4)[0] != 1 || source(w, in, 5)[0] != 1)
        machine_fault(w, in, 0, CUDA_ERROR_NOT_SUPPORTED, "a form of wgmma that the stand-in lacks");
    if (!w->may_multiply) machine_fault(w, in, 0, CUDA_ERROR_LAUNCH_FAILED, "a wgmma with no wgmma.fence before it");
    if (w->block->has_unfenced_writes)
        machine_fault(w, in, 0, CUDA_ERROR_LAUNCH_FAILED, "a wgmma after a write that had no fence.proxy.async");

    double a[DEPTH * ROWS] = {0}, b[DEPTH * MOST_COLUMNS];
    if (in_registers)
        mma_gather_first_factor(w, &in->operands[1], in->source_type, a);
    else
        read_factor(w, in, 1, source(w, in, 6)[0], w->first_thread / WARP_LANES % WARPS * ROWS, ROWS, a);
    read_factor(w, in, 2, source(w, in, in->operand_count - 1)[0], 0, columns, b);
    for (int value = 0; value < columns / 2; value++) {
        for (int lane = 0; lane < WARP_LANES; lane++) {
            int place = mma_result_place(lane, value % 4), row = place % ROWS, column = place / ROWS + value / 4 * 8;
            double sum = adds ? float_of(w->registers[sums[value]][lane]) : 0;
            for (int k = 0; k < DEPTH; k++) sum += a[k * ROWS + row] * b[k * columns + column];
            w->registers[sums[value]][lane] = bits_of_float((float)sum);
        }
    }
    w->products_started++;
    counts.matrix_products += columns / 8;
    counts.matrix_multiply_adds += (int64_t)ROWS * columns * DEPTH;
    counts.warpgroup_products++;
}

static void begin_products(warp *w, const instruction *in) {
    (void)in;
    w->may_multiply = true;
}

static void commit_products(warp *w, const instruction *in) {
    (void)in;
    w->products_committed++;
    w->may_multiply = false;
}

static void wait_for_products(warp *w, const instruction *in) {
    int groups_left = (int)source(w, in, 0)[0], kept = 0;
    for (int i = 0; i < w->factor_read_count; i++) {
        pending_read r = w->factor_reads[i];
        if (r.group < w->products_committed - groups_left)
            (void)access_lane(w, in, 0, SPACE_SHARED, r.address, UNIT_BYTES, TOUCH_READ);
        else
            w->factor_reads[kept++] = r;
    }
    w->factor_read_count = kept;
}

static void fence_writes(warp *w, const instruction *in) {
    (void)in;
    w->unfenced &= ~w->active;
}

void warpgroups_check_barrier(block *b, const warp *warps, int count, const instruction *in) {
    b->has_unfenced_writes = false;
    for (int i = 0; i < count; i++) {
        b->has_unfenced_writes |= warps[i].unfenced != 0;
        bool is_whole = i / WARPS < count / WARPS;
        if (warps[i].products_started != (is_whole ? warps[i / WARPS * WARPS].products_started : 0))
            machine_fault(&warps[i], in, 0, CUDA_ERROR_LAUNCH_FAILED, "a wgmma that only some of four warps ran");
    }
}

const opcode warpgroup_opcodes[] = {
    {"wgmma.mma_async.sync.aligned", -1, HAS_SHAPE, multiply, FLOW_COLLECTIVE},
    {"wgmma.fence.sync.aligned", 0, 0, begin_products, FLOW_COLLECTIVE},
    {"wgmma.commit_group.sync.aligned", 0, 0, commit_products, FLOW_COLLECTIVE},
    {"wgmma.wait_group.sync.aligned", 1, 0, wait_for_products, FLOW_COLLECTIVE},
    {"fence.proxy.async.shared::cta", 0, 0, fence_writes, FLOW_NEXT},
    {NULL, 0, 0, NULL, FLOW_NEXT},
};
