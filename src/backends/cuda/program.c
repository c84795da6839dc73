/* From kernel to module: lower, print, look in the disk cache, compile, load. NVRTC takes tens of milliseconds for each
 * kernel, so the kernels of a plan are compiled on all the threads. */
#include "backends/cuda/program.h"

#include "backends/codegen/ir/ir_print.h"
#include "backends/cuda/knobs.h"
#include "backends/cuda/print.h"
#include "backends/disk_cache.h"
#include "base/settings.h"
#include "base/table.h"
#include "base/workers.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#define DEFAULT_SHARED_BYTES (48 * 1024)
#define FIRST_NVRTC_WITH_MINIMAL 12040
#define FIRST_NVRTC_WITH_A_CACHE 12090

typedef struct nvrtc_job {
    cuda_program *program;
    text source, key, cubin;
    bool cached;
    error failure; /* a worker's own record of errors is not the caller's */
} nvrtc_job;

typedef struct options {
    char arch[32];
    const char *at[7];
    int count;
} options;

/* Only what the IR calls a multiply-add may be fused. Line information lets profilers show the PTX. Left to itself,
 * NVRTC would raise the stack limit of the whole process; it runs on threads with large stacks of their own. */
static void choose_options(options *o) {
    *o = (options){
        .at = {o->arch, "--fmad=false", "--generate-line-info", "--disable-warnings", "--modify-stack-limit=false"},
        .count = 5};
    const int arch = cuda_gpu.device.arch;
    snprintf(o->arch, sizeof o->arch, "--gpu-architecture=sm_%d%s", arch, gpu_arch_has_wgmma(arch) ? "a" : "");
    if (cuda.nvrtc_version >= FIRST_NVRTC_WITH_MINIMAL) o->at[o->count++] = "--minimal";
    if (cuda.nvrtc_version >= FIRST_NVRTC_WITH_A_CACHE) o->at[o->count++] = "--no-cache";
}

static bool keep_shapes(cuda_program *p, const gpu_passes *passes) {
    p->passes = ARENA_NEW(&p->memory, cuda_pass, passes->count);
    if (!p->passes) return false;
    for (; p->pass_count < passes->count; p->pass_count++)
        p->passes[p->pass_count].shape = passes->at[p->pass_count].shape;
    return true;
}

static void report_loops(const kernel *k, const gpu_passes *passes) {
    text out = {0};
    text_printf(&out, "loops of ");
    kernel_print(&out, k);
    for (size_t i = 0; i < passes->count; i++) {
        const gpu_shape *shape = &passes->at[i].shape;
        text_printf(&out, "// %d threads a block, %d bytes of shared memory\n", shape->threads, shape->shared_bytes);
        ir_print(&out, &passes->at[i].code, (int)i);
    }
    text_report(&out);
}

static bool new_program(nvrtc_job *j, const kernel *k) {
    static _Atomic uint64_t last_serial;
    j->program = memory_zeroed(1, sizeof *j->program);
    if (j->program) *j->program = (cuda_program){.kernel = k, .serial = ++last_serial};
    return j->program != NULL;
}

static bool lower(const kernel *k, const gpu_tuning *usual, const knobs *chosen, arena *lasting, gpu_passes *passes) {
    gpu_device device = cuda_gpu.device;
    device.tf32 = settings_tf32();
    if (chosen && !knobs_equal(chosen, &(knobs){0})) {
        const error before = *error_current();
        const gpu_tuning tuning = cuda_knobs_apply(usual, chosen);
        if (gpu_lower(k, &device, &tuning, lasting, passes)) return true;
        if (error_status() == TY_ERROR_MEMORY) return false;
        *error_current() = before;
        gpu_passes_free(passes);
    }
    return gpu_lower(k, &device, usual, lasting, passes);
}

static ty_status write_source(nvrtc_job *j, const kernel *k, const gpu_tuning *tuning, const knobs *chosen) {
    if (!new_program(j, k)) return error_status();
    gpu_passes passes = {0};
    bool lowered = lower(k, tuning, chosen, &j->program->memory, &passes) && keep_shapes(j->program, &passes);
    if (lowered && settings_debug(DEBUG_LOOPS)) report_loops(k, &passes);
    if (lowered) cuda_print(&j->source, k, &passes);
    gpu_passes_free(&passes);
    return lowered ? TY_OK : error_status();
}

ty_status cuda_fingerprint(const kernel *k, const knobs *chosen, uint64_t *result) {
    arena formulas = {0};
    gpu_passes passes = {0};
    text source = {0};
    bool done = lower(k, gpu_tuning_for(cuda_gpu.device.arch), chosen, &formulas, &passes);
    if (done) cuda_print(&source, k, &passes);
    done = done && !source.failed;
    if (done) *result = hash_bytes(source.bytes, source.length, 0);
    text_free(&source);
    gpu_passes_free(&passes);
    arena_free(&formulas);
    return done ? TY_OK : error_status();
}

static ty_status look_in_cache(nvrtc_job *j, const options *o) {
    if (j->source.failed) return error_status();
    text_printf(&j->key, "nvrtc %d %" PRId64, cuda.nvrtc_version, cuda.nvrtc_file_bytes);
    for (int i = 0; i < o->count; i++) text_printf(&j->key, " %s", o->at[i]);
    text_printf(&j->key, "\n%s", j->source.bytes);
    if (j->key.failed) return error_status();
    if (settings_debug(DEBUG_SOURCE)) {
        text report = {0};
        text_printf(&report, "%s\n", j->source.bytes);
        text_report(&report);
    }
    j->cached = disk_cache_find(&j->key, &j->cubin);
    return TY_OK;
}

static ty_status compiler_failure(nvrtcProgram compilation, nvrtcResult result) {
    if (result == NVRTC_ERROR_OUT_OF_MEMORY) return error_set(TY_ERROR_MEMORY, "NVRTC ran out of memory");
    if (result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE)
        return error_set(TY_ERROR_BACKEND, "NVRTC cannot load libnvrtc-builtins; put that beside libnvrtc");
    size_t bytes = 0;
    char *log = compilation && cuda.nvrtcGetProgramLogSize(compilation, &bytes) == NVRTC_SUCCESS
                    ? memory_zeroed(bytes + 1, 1)
                    : NULL;
    if (log) cuda.nvrtcGetProgramLog(compilation, log);
    error_set(TY_ERROR_INTERNAL, "NVRTC refused a kernel (%s): %s", cuda.nvrtcGetErrorString(result), log ? log : "");
    memory_free(log);
    return TY_ERROR_INTERNAL;
}

static ty_status take_cubin(nvrtcProgram compilation, text *cubin) {
    size_t bytes = 0;
    nvrtcResult result = cuda.nvrtcGetCUBINSize(compilation, &bytes);
    if (result != NVRTC_SUCCESS) return compiler_failure(compilation, result);
    char *image = memory_allocate(bytes);
    if (!image) return error_status();
    result = cuda.nvrtcGetCUBIN(compilation, image);
    text_free(cubin);
    text_append(cubin, image, bytes);
    memory_free(image);
    return result != NVRTC_SUCCESS ? compiler_failure(compilation, result) : cubin->failed ? error_status() : TY_OK;
}

static ty_status run_compiler(nvrtc_job *j) {
    options o;
    choose_options(&o);
    nvrtcProgram compilation = NULL;
    nvrtcResult result = cuda.nvrtcCreateProgram(&compilation, j->source.bytes, "tarry.cu", 0, NULL, NULL);
    if (result == NVRTC_SUCCESS) result = cuda.nvrtcCompileProgram(compilation, o.count, o.at);
    ty_status status =
        result == NVRTC_SUCCESS ? take_cubin(compilation, &j->cubin) : compiler_failure(compilation, result);
    if (compilation) cuda.nvrtcDestroyProgram(&compilation);
    if (status == TY_OK) disk_cache_add(&j->key, &j->cubin);
    return status;
}

static void compile_jobs(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    for (nvrtc_job *j = (nvrtc_job *)context + begin; j < (nvrtc_job *)context + end; j++)
        if (!j->cached && run_compiler(j) != TY_OK) j->failure = *error_current();
}

typedef struct nvrtc_batch {
    nvrtc_job *jobs;
    int64_t count, misses;
} nvrtc_batch;

static void *compile_batch(void *context) {
    const nvrtc_batch *b = context;
    workers_run(compile_jobs, b->jobs, b->count, 1, b->misses > 1 ? settings_threads() : 1);
    return NULL;
}

static CUresult load_module(cuda_program *p, const text *cubin) {
    CUresult result = cuda.cuModuleLoadData(&p->module, cubin->bytes);
    for (size_t i = 0; i < p->pass_count && result == CUDA_SUCCESS; i++) {
        cuda_pass *pass = &p->passes[i];
        char name[CUDA_NAME_BYTES];
        cuda_pass_name(name, &pass->shape, i);
        result = cuda.cuModuleGetFunction(&pass->function, p->module, name);
        if (result == CUDA_SUCCESS && pass->shape.shared_bytes > DEFAULT_SHARED_BYTES)
            result = cuda.cuFuncSetAttribute(pass->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                             pass->shape.shared_bytes);
    }
    return result;
}

static ty_status run_jobs(nvrtc_job *jobs, size_t count) {
    options o;
    choose_options(&o);
    nvrtc_batch all = {jobs, (int64_t)count, 0};
    for (size_t i = 0; i < count; i++) {
        TRY(look_in_cache(&jobs[i], &o));
        all.misses += !jobs[i].cached;
    }
    if (all.misses > 0) workers_call_on_large_stack(compile_batch, &all);
    for (size_t i = 0; i < count; i++) {
        if (jobs[i].failure.status != TY_OK) return (*error_current() = jobs[i].failure).status;
        TRY(cuda_enter());
        TRY(cuda_leave(load_module(jobs[i].program, &jobs[i].cubin), "loading a kernel"));
    }
    return TY_OK;
}

/* Gives the job's program, if all has gone well. */
static cuda_program *end_job(nvrtc_job *j, ty_status status) {
    text_free(&j->source);
    text_free(&j->key);
    text_free(&j->cubin);
    if (status != TY_OK && j->program) cuda_unload(j->program);
    return status == TY_OK ? j->program : NULL;
}

static ty_status compile_all(const gpu_tuning *tuning, const kernel *const *kernels, const knobs *chosen, size_t count,
                             program *programs) {
    nvrtc_job *jobs = memory_zeroed(count, sizeof *jobs);
    if (!jobs) return error_status();
    ty_status status = TY_OK;
    for (size_t i = 0; i < count && status == TY_OK; i++)
        status = write_source(&jobs[i], kernels[i], tuning, chosen ? &chosen[i] : NULL);
    if (status == TY_OK) status = run_jobs(jobs, count);
    for (size_t i = 0; i < count; i++) programs[i] = end_job(&jobs[i], status);
    memory_free(jobs);
    return status;
}

cuda_program *cuda_compile_source(const char *source, const gpu_shape *shapes, size_t count) {
    nvrtc_job j = {0};
    if (!new_program(&j, NULL)) return NULL;
    cuda_program *p = j.program;
    p->passes = ARENA_NEW(&p->memory, cuda_pass, count);
    for (; p->passes && p->pass_count < count; p->pass_count++) p->passes[p->pass_count].shape = shapes[p->pass_count];
    text_printf(&j.source, "%s", source);
    return end_job(&j, p->passes ? run_jobs(&j, 1) : error_status());
}

ty_status cuda_compile_with(const gpu_tuning *tuning, const kernel *const *kernels, size_t count, program *programs) {
    return compile_all(tuning, kernels, NULL, count, programs);
}

ty_status cuda_compile_tuned(const kernel *const *kernels, const knobs *chosen, size_t count, program *programs) {
    return compile_all(gpu_tuning_for(cuda_gpu.device.arch), kernels, chosen, count, programs);
}

ty_status cuda_compile(const kernel *const *kernels, size_t count, program *programs) {
    return cuda_compile_tuned(kernels, NULL, count, programs);
}

void cuda_unload(program unloaded) {
    cuda_program *p = unloaded;
    if (p->module && cuda_enter_idle()) {
        cuda.cuModuleUnload(p->module);
        cuda_leave(CUDA_SUCCESS, NULL);
    }
    arena_free(&p->memory);
    memory_free(p);
}
