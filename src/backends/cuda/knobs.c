/* The tuner turns the knobs in this order, so those that the rest depend on come first. Numbers that belong to
 * different kinds of kernel share a knob, so that one trial serves them all. */
#include "backends/cuda/knobs.h"

enum { ENGINE, TILE, WARPS, THREAD_SHARE, STAGES, SLICE, ORDER, KNOB_COUNT, MAX_VALUES = 3 };

typedef struct field {
    int knob;
    size_t offset;
    int values[MAX_VALUES]; /* of choices 1 and up; 0 leaves the table's */
} field;

#define FIELD(name) offsetof(gpu_tuning, name)

static const field fields[] = {
    {ENGINE, FIELD(warpgroup.enabled), {1, 1, 1}},
    {ENGINE, FIELD(warpgroup.wide_depth), {0, 256, INT32_MAX}},
    {TILE, FIELD(gemm.max_tile), {64, 32}},
    {TILE, FIELD(flash.warp_rows), {16}},
    {TILE, FIELD(sort.tile), {2048, 1024}},
    {TILE, FIELD(map.transpose_rows), {64, 16}},
    {WARPS, FIELD(gemm.direct_threads), {256, 64}},
    {WARPS, FIELD(gemm.threads), {0, 128}},
    {WARPS, FIELD(flash.warps), {8, 2}},
    {WARPS, FIELD(warpgroup.flash_warps), {8}},
    {WARPS, FIELD(sort.threads), {1024, 256}},
    {THREAD_SHARE, FIELD(gemm.thread_results), {64, 16}},
    {THREAD_SHARE, FIELD(warpgroup.thread_results), {64}},
    {THREAD_SHARE, FIELD(flash.registers), {192, 96}},
    {THREAD_SHARE, FIELD(sort.thread_keys), {8, 2}},
    {THREAD_SHARE, FIELD(dots.rows), {8, 2}},
    {THREAD_SHARE, FIELD(map.vector_cost), {4000, 1}},
    {STAGES, FIELD(gemm.async_stages), {4, 2, 5}},
    {STAGES, FIELD(warpgroup.stages), {4, 2}},
    {STAGES, FIELD(flash.stages), {3, 1}},
    {SLICE, FIELD(gemm.deep_fetches), {8, 1}},
    {SLICE, FIELD(gemm.large_tile), {16384, 1024}},
    {SLICE, FIELD(flash.chunk), {128, 32}},
    {ORDER, FIELD(gemm.raster_tiles), {16, 4}},
    {ORDER, FIELD(gemm.pack_reuse), {128, 8192}},
    {ORDER, FIELD(flash.step), {64, 16}},
    {ORDER, FIELD(warpgroup.flash_step), {0, 32}},
    {ORDER, FIELD(rows.shared_bytes), {64 * 1024, 8 * 1024}},
};

_Static_assert(KNOB_COUNT <= MAX_KNOBS, "the knobs do not fit");

knobs cuda_knob_choices(void) {
    knobs counts = {0};
    for (const field *f = fields; f < fields + COUNT_OF(fields); f++)
        for (int i = 0; i < MAX_VALUES; i++)
            if (f->values[i] && counts.at[f->knob] < i + 2) counts.at[f->knob] = (uint8_t)(i + 2);
    return counts;
}

gpu_tuning cuda_knobs_apply(const gpu_tuning *usual, const knobs *chosen) {
    gpu_tuning tuning = *usual;
    for (const field *f = fields; f < fields + COUNT_OF(fields); f++) {
        int choice = chosen->at[f->knob];
        if (choice > 0 && choice <= MAX_VALUES && f->values[choice - 1])
            memcpy((char *)&tuning + f->offset, &f->values[choice - 1], sizeof(int));
    }
    return tuning;
}
