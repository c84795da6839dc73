/* The interpreter's state. Blocks run one after another, and an instruction runs on all the lanes of a warp at once.
 * A register has 64 bits; a reader looks only at as many of them as its type has. */
#ifndef STANDIN_MACHINE_H
#define STANDIN_MACHINE_H

#include "memory.h"
#include "ptx.h"

#include <string.h>

#define ALL_LANES 0xffffffffU
/* Static shared memory starts at 0, and dynamic here, so that neither can overrun into the other. */
#define DYNAMIC_SHARED_BASE 0x100000U

typedef uint32_t lane_set;
typedef uint64_t lanes[WARP_LANES];

typedef struct launch {
    const function *kernel;
    unsigned grid[3], block[3];
    unsigned dynamic_shared_bytes;
    unsigned char *parameters;
} launch;

typedef struct block {
    const launch *launch;
    unsigned position[3];
    region static_shared, dynamic_shared;
    moment when;
    bool has_unfenced_writes; /* as of the last barrier */
} block;

/* A cp.async that its thread has not waited for. */
typedef struct pending_copy {
    int lane, group, bytes;
    uint64_t address;
} pending_copy;

/* 16 bytes that a wgmma has not been waited for to read. */
typedef struct pending_read {
    int group;
    uint64_t address;
} pending_read;

struct warp {
    block *block;
    int first_thread;
    lanes *registers;
    unsigned char *frames;
    lane_set active; /* those that run the present instruction */
    lane_set exited, at_barrier, stalled;
    int pc[WARP_LANES];
    int groups_committed[WARP_LANES];
    pending_copy *copies;
    int copy_count;
    lane_set unfenced; /* those that have written shared memory since their last fence.proxy.async */
    bool may_multiply;
    int products_started, products_committed;
    pending_read *factor_reads;
    int factor_read_count;
};

/* Runs the kernel to its end, or to its first fault, and moves `when` on to that. */
CUresult machine_run(const launch *l, moment *when);
_Noreturn void machine_fault(const warp *w, const instruction *in, int lane, CUresult code, const char *problem);

/* The host's view of what one lane accesses, after every check. */
unsigned char *access_lane(warp *w, const instruction *in, int lane, space where, uint64_t address, size_t bytes,
                           touch how);
/* Adds a warp's access, of `bytes` in each lane, to the counts. */
void access_count(space where, const lanes addresses, lane_set which, size_t bytes);
/* Copies operand 2's offset in bytes from operand 1's offset to operand 0's: how calls pass their parameters. */
void move_within_frame(warp *w, const instruction *in);

/* Of an mma.sync of 16 x 8 x 16: its first factor as [k][row], and the place of a lane's result in [column][row]. */
void mma_gather_first_factor(const warp *w, const operand *o, ptx_type type, double *matrix);
int mma_result_place(int lane, int value);
void warpgroups_check_barrier(block *b, const warp *warps, int count, const instruction *in);

#define FOR_EACH_LANE(lane, set)                                                                                       \
    for (int lane = 0; lane < WARP_LANES; lane++)                                                                      \
        if ((set) >> lane & 1)

static inline const uint64_t *source(const warp *w, const instruction *in, int number) {
    return w->registers[in->operands[number].registers[0]];
}

static inline void write_register(warp *w, int number, const lanes values) {
    uint64_t *target = w->registers[number];
    if (w->active == ALL_LANES) {
        memcpy(target, values, sizeof(lanes));
        return;
    }
    for (int lane = 0; lane < WARP_LANES; lane++) target[lane] = w->active >> lane & 1 ? values[lane] : target[lane];
}

/* The low bits of x that the type has, extended to 64. */
static inline uint64_t extend(uint64_t x, ptx_type type) {
    int unused = 64 - type.bits;
    return type.kind == TYPE_SIGNED ? (uint64_t)((int64_t)(x << unused) >> unused) : x << unused >> unused;
}

static inline float float_of(uint64_t bits) {
    uint32_t low = (uint32_t)bits;
    float x = 0;
    memcpy(&x, &low, sizeof x);
    return x;
}

static inline double double_of(uint64_t bits) {
    double x = 0;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* As on a GPU, every NaN that arithmetic in f32 gives is the same one. */
static inline uint64_t bits_of_float(float x) {
    uint32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return x != x ? INT32_MAX : bits;
}

static inline uint64_t bits_of_double(double x) {
    uint64_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

/* The value of a float of any type. */
double convert_to_double(uint64_t bits, ptx_type type);
/* Makes the host round so, until the next call. */
void convert_set_rounding(rounding mode);

#endif
