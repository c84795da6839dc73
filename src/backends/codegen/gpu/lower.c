/* Chooses a schedule for each kernel. */
#include "backends/codegen/gpu/gemm.h"
#include "backends/codegen/gpu/schedules.h"

/* In magnitudes. With fewer rows, each longer than this, a block for each row would leave most of a GPU idle. */
#define FEWEST_ROWS 64
#define LONGEST_LONE_ROW 65536
/* The most elements that a stage may leave in scratch for all rows at once. */
#define MOST_SCRATCH_ELEMENTS ((int64_t)1 << 24)

static bool lower_stage(gpu_builder *b, const kernel_stage *stage) {
    gemm_shape c;
    switch (stage->kind) {
    case STAGE_MAP: return gpu_map(b, stage);
    case STAGE_REDUCE: return gemm_shape_find(&c, stage, NO_AXIS) ? gpu_contract(b, stage) : gpu_reduce(b, stage);
    case STAGE_SCATTER: return gpu_scatter(b, stage);
    default: return stage->values[stage->reduction].op == OP_ARGSORT ? gpu_sort(b, stage) : gpu_scan(b, stage);
    }
}

static bool stores_to_scratch(const kernel_stage *stage) {
    for (int i = 0; i < stage->store_count; i++)
        if (stage->stores[i].access.scratch) return true;
    return false;
}

/* Otherwise each stage takes passes of its own over all the rows. */
static bool suits_one_pass(const kernel *k) {
    axis_set rows = axes_below(k->row_axes);
    bool wants_grid = false, can_spare_memory = true;
    for (const kernel_stage *stage = k->stages; stage < k->stages + k->stage_count; stage++) {
        gemm_shape c;
        if (stage->kind != STAGE_MAP && stage->kind != STAGE_REDUCE) return false;
        if (stage_volume(stage, rows) < FEWEST_ROWS && stage_volume(stage, ~rows) > LONGEST_LONE_ROW) return false;
        wants_grid |= gemm_shape_find(&c, stage, NO_AXIS);
        can_spare_memory &=
            !stores_to_scratch(stage) || stage_volume(stage, outer_axes(stage)) <= MOST_SCRATCH_ELEMENTS;
    }
    return !(wants_grid && can_spare_memory);
}

bool gpu_lower(const kernel *k, const gpu_device *device, arena *lasting, gpu_passes *passes) {
    gpu_builder b = {.kernel = k, .device = device, .lasting = lasting, .passes = passes};
    b.target = (target){.vector_bytes = GPU_VECTOR_BYTES,
                        .fused_multiply_add = true,
                        .converts_f16 = true,
                        .masks = true,
                        .library_maths = true};
    if (!gpu_flash(&b)) return false;
    if (passes->count > 0) return true;
    if (k->stage_count > 1 && suits_one_pass(k)) return gpu_rows(&b);
    for (int i = 0; i < k->stage_count; i++)
        if (!lower_stage(&b, &k->stages[i])) return false;
    return true;
}

void gpu_passes_free(gpu_passes *passes) {
    for (size_t i = 0; i < passes->count; i++) ir_free(&passes->at[i].code);
    LIST_FREE(passes);
}
