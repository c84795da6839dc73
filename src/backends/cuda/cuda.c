/* The CUDA backend's table. Everything is queued on one stream, so memory that is freed to the pool may be handed out
 * again at once, and the host waits only when it reads. */
#include "backends/cuda/launch_graph.h"
#include "backends/cuda/print.h"

#include <inttypes.h>
#include <string.h>

#define MIB ((size_t)1 << 20)

static CUdeviceptr address_of(const void *data) { return (CUdeviceptr)(uintptr_t)data; }

static void *cuda_allocate(size_t bytes) {
    CUdeviceptr address = 0;
    size_t available = 0, total = 0;
    if (cuda_enter() != TY_OK) return NULL;
    CUresult result = cuda.cuMemAlloc(&address, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) cuda.cuMemGetInfo(&available, &total);
    if (cuda_leave(result, "allocating") == TY_OK)
        return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
    if (result != CUDA_ERROR_OUT_OF_MEMORY) return NULL;
    return error_null(TY_ERROR_MEMORY,
                      "GPU %d is out of memory: %zu bytes were asked for, and %zu MiB of its %zu MiB are free; release "
                      "tensors, or use a smaller batch or a narrower dtype",
                      cuda_gpu.number, bytes, available / MIB, total / MIB);
}

static void cuda_free(void *data, size_t bytes) {
    (void)bytes;
    if (!cuda_enter_idle()) return;
    cuda.cuMemFree(address_of(data));
    cuda_leave(CUDA_SUCCESS, NULL);
}

static ty_status enter_in_order(void) {
    TRY(cuda_flush());
    return cuda_enter();
}

/* The driver has read pageable host memory by the time it returns. Page-locked memory, which it has attributes for, it
 * reads later, so that copy is waited for. */
static ty_status cuda_copy_in(void *destination, const void *host, size_t bytes) {
    if (bytes == 0) return TY_OK;
    TRY(enter_in_order());
    unsigned kind = 0;
    bool page_locked =
        cuda.cuPointerGetAttribute(&kind, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address_of(host)) == CUDA_SUCCESS;
    CUresult result = cuda.cuMemcpyHtoDAsync(address_of(destination), host, bytes, cuda_gpu.stream);
    if (result == CUDA_SUCCESS && page_locked) result = cuda.cuStreamSynchronize(cuda_gpu.stream);
    return cuda_leave(result, "copying from the host");
}

static ty_status cuda_copy_out(void *host, const void *source, size_t bytes) {
    if (bytes == 0) return TY_OK;
    TRY(enter_in_order());
    CUresult result = cuda.cuMemcpyDtoHAsync(host, address_of(source), bytes, cuda_gpu.stream);
    if (result == CUDA_SUCCESS) result = cuda.cuStreamSynchronize(cuda_gpu.stream);
    return cuda_leave(result, "copying to the host");
}

static ty_status cuda_copy(void *destination, const void *source, size_t bytes) {
    if (bytes == 0) return TY_OK;
    TRY(enter_in_order());
    return cuda_leave(cuda.cuMemcpyDtoDAsync(address_of(destination), address_of(source), bytes, cuda_gpu.stream),
                      "copying");
}

static ty_status cuda_synchronise(void) {
    TRY(enter_in_order());
    return cuda_leave(cuda.cuStreamSynchronize(cuda_gpu.stream), "running kernels");
}

/* Inputs that are too many for a launch go at the start of the workspace. */
static size_t inputs_bytes(const kernel *k) {
    return cuda_inputs_fit(k) ? 0 : ((size_t)cuda_input_words(k) * sizeof(uint64_t) + 63) / 64 * 64;
}

static size_t cuda_workspace_bytes(program sized, const scalar *parameters, int threads) {
    const cuda_program *p = sized;
    size_t most = 0;
    (void)threads;
    for (size_t i = 0; i < p->pass_count; i++) {
        size_t bytes = (size_t)formula_evaluate(&p->passes[i].shape.workspace_bytes, parameters);
        if (bytes > most) most = bytes;
    }
    return inputs_bytes(p->kernel) + most;
}

/* A launch's words are {round, arguments..., workspace, parameters...}, or {round, the address of the others} if those
 * are too many. This sets all but the round. */
static ty_status pass_inputs(const kernel *k, const launch *l, uint64_t *words, size_t *count) {
    const uint64_t workspace = address_of(l->workspace) + inputs_bytes(k);
    const void *parts[] = {l->arguments, &workspace, l->parameters};
    const int part_words[] = {k->argument_count, 1, k->parameter_count};
    size_t offset = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        size_t bytes = (size_t)part_words[i] * sizeof *words;
        if (!cuda_inputs_fit(k))
            TRY(cuda_copy_in((char *)l->workspace + offset, parts[i], bytes));
        else if (bytes > 0)
            memcpy((char *)&words[1] + offset, parts[i], bytes);
        offset += bytes;
    }
    if (!cuda_inputs_fit(k)) words[1] = address_of(l->workspace);
    *count = 1 + (cuda_inputs_fit(k) ? offset / sizeof *words : 1);
    return TY_OK;
}

static ty_status cuda_launch_program(program launched, const launch *l) {
    const cuda_program *p = launched;
    uint64_t words[CUDA_MOST_WORDS], *round = &words[0];
    size_t count = 0;
    TRY(pass_inputs(p->kernel, l, words, &count));
    for (const cuda_pass *pass = p->passes; pass < p->passes + p->pass_count; pass++) {
        int64_t blocks = formula_evaluate(&pass->shape.blocks, l->parameters);
        if (blocks < 0 || blocks > INT32_MAX)
            return error_set(TY_ERROR_SHAPE, "a kernel needs %" PRId64 " blocks, more than a GPU can launch", blocks);
        const cuda_launch each = {pass, p->serial, (unsigned)blocks, count};
        for (*round = 0; blocks > 0 && *round < (uint64_t)pass->shape.rounds; ++*round) TRY(cuda_submit(&each, words));
    }
    return TY_OK;
}

const backend backend_cuda = {
    .open = cuda_context_open,
    .describe = cuda_context_describe,
    .allocate = cuda_allocate,
    .free = cuda_free,
    .copy_in = cuda_copy_in,
    .copy_out = cuda_copy_out,
    .copy = cuda_copy,
    .compile = cuda_compile,
    .unload = cuda_unload,
    .workspace_bytes = cuda_workspace_bytes,
    .launch = cuda_launch_program,
    .synchronise = cuda_synchronise,
    .launch_graph_begin = cuda_launch_graph_begin,
    .launch_graph_end = cuda_launch_graph_end,
    .launch_graph_free = cuda_launch_graph_free,
};
