/* The LLVM backend. */
#include "backends/llvm/llvm.h"

#include "backends/llvm/library.h"
#include "backends/llvm/phases.h"
#include "base/cancel.h"
#include "base/settings.h"
#include "base/workers.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static llvm_cpu default_cpu;

const llvm_cpu *llvm_default_cpu(void) { return &default_cpu; }

static ty_status llvm_open(void) {
    const char *triple, *name = getenv("TARRY_CPU");
    TRY(jit_open(&triple));
    if (llvm_cpu_of_host(triple, name && *name ? name : NULL, &default_cpu) == TY_OK) return TY_OK;
    error reason = *error_current();
    return error_set(TY_ERROR_BACKEND, "the llvm backend is unusable: TARRY_CPU: %.200s", reason.message);
}

static void llvm_describe(text *out) {
    text_printf(out, "LLVM %u.%u.%u, for %s (%s) with %d-bit vectors; features:", llvm.version[0], llvm.version[1],
                llvm.version[2], default_cpu.name, default_cpu.triple, 8 * default_cpu.target.vector_bytes);
    for (const char *at = strchr(default_cpu.features, '+'); at; at = strchr(at + 1, '+'))
        text_printf(out, " %.*s", (int)strcspn(at + 1, ","), at + 1);
}

static void llvm_unload(program p) {
    llvm_program *self = p;
    if (!self) return;
    jit_unload(&self->code);
    memory_free(self->workspace.growth);
    memory_free(self);
}

static ty_status compile_one(const llvm_cpu *cpu, const kernel *k, program *result) {
    llvm_program *self = *result = memory_zeroed(1, sizeof *self);
    if (!self) return error_status();
    llvm_object object = {0};
    ty_status status = llvm_object_compile(cpu, k, JIT_OBJECT_NAME, &object);
    if (status == TY_OK) status = jit_load(&object, &self->code);
    self->phase_count = object.phase_count;
    self->packing = object.packing;
    self->workspace = object.workspace;
    object.workspace.growth = NULL;
    llvm_object_free(&object);
    return status;
}

typedef struct batch {
    const llvm_cpu *cpu;
    const kernel *const *kernels;
    program *programs;
    atomic_bool failed; /* the worker that sets this copies its thread's error to first_error */
    error first_error;
} batch;

static void compile_some(void *context, int64_t begin, int64_t end, int worker) {
    batch *b = context;
    for (int64_t i = begin; i < end && !atomic_load(&b->failed); i++) {
        ty_status status = worker == 0 ? cancel_check() : TY_OK; /* worker 0 is the caller */
        if (status == TY_OK) status = compile_one(b->cpu, b->kernels[i], &b->programs[i]);
        if (status != TY_OK && !atomic_exchange(&b->failed, true)) b->first_error = *error_current();
    }
}

ty_status llvm_compile_for(const llvm_cpu *cpu, const kernel *const *kernels, size_t count, program *programs) {
    batch b = {.cpu = cpu, .kernels = kernels, .programs = programs};
    for (size_t i = 0; i < count; i++) programs[i] = NULL;
    workers_run(compile_some, &b, (int64_t)count, 1, settings_threads());
    if (!atomic_load(&b.failed)) return TY_OK;
    for (size_t i = 0; i < count; i++) {
        llvm_unload(programs[i]);
        programs[i] = NULL;
    }
    *error_current() = b.first_error;
    return b.first_error.status;
}

static ty_status llvm_compile(const kernel *const *kernels, size_t count, program *programs) {
    return llvm_compile_for(&default_cpu, kernels, count, programs);
}

static const packing *llvm_packing(program p) {
    const llvm_program *self = p;
    return self->packing.layout.width ? &self->packing : NULL;
}

static size_t llvm_workspace_bytes(program p, const scalar *parameters, int threads) {
    return phases_workspace_bytes(&((const llvm_program *)p)->workspace, parameters, threads);
}

static ty_status llvm_launch(program p, const launch *l) {
    const llvm_program *self = p;
    for (int i = 0; i < self->phase_count; i++) phase_run(self->code.phases[i], &self->workspace, l);
    return TY_OK;
}

const backend backend_llvm = {
    .host_memory = true,
    .sums_rows = true,
    .open = llvm_open,
    .describe = llvm_describe,
    .allocate = memory_allocate_data,
    .free = memory_free_data,
    .copy_in = backend_host_copy,
    .copy_out = backend_host_copy,
    .copy = backend_host_copy,
    .compile = llvm_compile,
    .unload = llvm_unload,
    .packing = llvm_packing,
    .workspace_bytes = llvm_workspace_bytes,
    .launch = llvm_launch,
    .synchronise = backend_host_synchronise,
};
