/* None of these numbers has been measured on a GPU. They come from NVIDIA's manuals, and from the stand-in driver's
 * counts of sectors, bank conflicts and spills. So the tables differ only where the hardware's features do. */
#include "backends/codegen/gpu/tuning.h"

/* One for all GPUs, so that they agree on the order of sums. Magnitudes overstate sizes about twofold on each axis. */
static const gpu_order order = {
    .block_threads = 256, /* the most that leave a thread all 255 registers */
    .max_lanes = 8,       /* 16 bytes of f16; more would only multiply the code for bytes */
    .vector_extent = 16,  /* along a shorter axis, vectors would be mostly padding */
    .reduce =
        {
            .threads = 1 << 18, /* about what a large GPU holds at once: 2,048 on each of 128 multiprocessors */
            .min_terms = 4,     /* enough to be worth a thread's start */
            .max_terms = 1024,  /* few enough for the sum to be accurate */
            .split_terms = 16,  /* a split also costs a store, and a load in a second pass */
            .max_splits = 1024, /* enough blocks to fill a GPU with one output */
        },
    .rows =
        {
            .threads = 1 << 16,
            .elements = 16,    /* four vectors of f32, against one exchange with the group in each stage */
            .min_elements = 4, /* one vector */
            .large_group = 512,
            .large_demand = 2048,
            .interleaved_rows = 16, /* two sectors of f32 */
            .few_rows = 64,         /* with fewer, a block for each row leaves most of a GPU idle */
            .long_row = 65536,
            .scratch_elements = 1 << 24, /* 64 MiB of f32 */
        },
    .gemm =
        {
            .min_short_side = 4, /* below these, the smallest tile is nearly all padding */
            .min_long_side = 16,
            .min_depth = 16,
            .split_outputs = 1 << 20, /* 256 tiles of 64 x 64 */
            .min_split = 512,         /* enough slices to repay filling the pipeline and storing the tile */
            .max_split = 65536,       /* a longer run would lose accuracy */
            .max_splits = 256,
        },
    .dots = {.min_outputs = 64, .min_terms = 256}, /* otherwise most of a GPU, or of a warp, would be idle */
    .flash =
        {
            .min_side = 16,       /* below this, one mma is mostly padding */
            .max_width = 256,     /* 128 accumulators a thread */
            .max_step = 64,       /* 32 scores a thread, against one rescaling of its accumulators */
            .step_bytes = 16384,  /* a step of keys and one of values then fit any GPU, beside the queries */
            .split_rows = 64,     /* the heads of a group, for a few tokens */
            .split_warps = 2048,  /* enough bytes in flight for a large GPU's memory */
            .split_columns = 128, /* a split also costs a store of its sums, and a load in a second pass */
            .min_splits = 4,      /* fewer do not repay that launch */
            .max_splits = 128,
        },
    .scatter =
        {
            .few_stores = 64, /* these take less time than a launch */
            .enough_threads = 1 << 16,
            .short_run = 32, /* so that sums of a few terms have the host's bits */
            .fan_in = 16,    /* a million terms then give each of 128 multiprocessors two blocks */
            .max_terms = 256,
        },
};

/* clang-format off */
#define TUNING(name_, oldest_arch_, async_stages_) {                                                                   \
    .name = (name_),                                                                                                   \
    .oldest_arch = (oldest_arch_),                                                                                     \
    .order = &order,                                                                                                   \
    .map = {                                                                                                           \
        .vector_elements = 1024, /* fewer cannot fill a GPU, and vectors multiply the code */                          \
        .vector_cost = 400,      /* a costlier map is not waiting for memory */                                        \
        .f64_cost = 4,                                                                                                 \
        .transpose_rows = 32,    /* a cache line of f32 */                                                             \
        .scalar_cost = 64,       /* more than the work on a vector usually is */                                       \
        .blocks_per_processor = 16, /* two rounds of the most that fit */                                              \
    },                                                                                                                 \
    .sort = {                                                                                                          \
        .tile = 4096,                                                                                                  \
        .shared_bytes = 48 * 1024, /* two copies of a tile of f32s, with their positions */                            \
        .threads = 512,                                                                                                \
        .thread_keys = 4,          /* they share one binary search */                                                  \
    },                                                                                                                 \
    .rows = {                                                                                                          \
        .shared_bytes = 32 * 1024, /* leaves room for several blocks on a multiprocessor */                            \
        .blocks_per_processor = 4, /* bounds the workspace, whatever the number of rows */                             \
    },                                                                                                                 \
    .gemm = {                                                                                                          \
        .max_tile = 128,                                                                                               \
        .thread_results = 32,                                                                                          \
        /* Tensor cores outrun shared memory unless each fragment serves many products. So where there are registers   \
         * to spare, four warps share even the largest tile. Two such blocks always fit on a multiprocessor. */        \
        .direct_threads = 128,                                                                                         \
        .threads = 256,                                                                                                \
        .async_stages = (async_stages_),                                                                               \
        .raster_tiles = 8,       /* blocks that run at the same time then share both factors in the L2 cache */        \
        .max_fetches = 8,        /* a thread holds them in registers while it multiplies */                            \
        .large_tile = 8192,      /* its accumulators leave few registers for fetched vectors */                         \
        .deep_fetches = 4,       /* tensor cores finish a small tile's slice long before the next can arrive */        \
        .epilogue_bytes = 36 * 1024, /* 64 padded rows of 128 f32s; it fits even a GPU that has little */              \
        .pack_reuse = 512,       /* four tiles would each have evaluated it */                                         \
        .pack_elements = 1 << 24, /* 32 MiB of workspace */                                                            \
    },                                                                                                                 \
    .dots = {.rows = 4, .warps = 16}, /* the rows share the work on the activations */                                 \
    .flash = {                                                                                                         \
        .warps = 4,                                                                                                    \
        .warp_rows = 32,         /* with 16, shared memory can only just feed the tensor cores */                      \
        .chunk = 64,                                                                                                   \
        .stages = (async_stages_) ? 2 : 1, /* without cp.async, a second block hides a fetch as well */                \
        .step = 32,                                                                                                    \
        .registers = 128,        /* half of a thread's; the rest hold fragments and addresses */                       \
        .score_cost = 64,        /* a softmax or its gradient, with masks, costs about 40 */                           \
    },                                                                                                                 \
    .warpgroup = {                                                                                                     \
        .enabled = 0,            /* until it has run on a GPU, only the tuner takes it, which compares the bits */     \
        .thread_results = 128,   /* one warpgroup for a tile of 128 x 128 */                                           \
        .stages = 3,             /* 96 KiB, so a second block multiplies during this one's epilogue */                 \
        .wide_depth = 2048,      /* the epilogue is then a small part of the time */                                   \
        .flash_warps = 4,        /* blocks at different points overlap their products with each other's softmax */     \
        .flash_step = 64,                                                                                              \
    },                                                                                                                 \
}
/* clang-format on */

/* Newest first. */
static const gpu_tuning tables[] = {
    TUNING("Ampere and later", 80, 3), /* two slices are in flight while the third is multiplied */
    TUNING("Turing", 0, 0),            /* it has no cp.async */
};

const gpu_tuning *gpu_tuning_for(int arch) {
    const gpu_tuning *t = tables;
    while (arch < t->oldest_arch) t++;
    return t;
}
