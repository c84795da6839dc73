/* Linked into a test of the public API, this runs all generated code between pages that fault. The linker's --wrap puts
 * each `guarded_` function in the place of the library's, which is then known as `plain_`.
 *
 * A plan runs twice on copies of its inputs: with every buffer just after such a page, and then just before one.
 * Intermediates and both parts of the workspace are buffers of their own, which start as NaNs, and inputs that the plan
 * does not claim to write are read-only. Items of work are done last first, since their order must not matter.
 * TEST_VECTORS names the CPU whose vectors the code has. */
#include "backends/llvm/llvm.h"
#include "fence.h"
#include "runner.h"
#include "runtime/device.h"
#include "runtime/execute.h"
#include "runtime/pool.h"
#include "runtime/run.h"
#include "vectors.h"

#include <stdlib.h>
#include <string.h>

#define WRAP(name)                                                                                                     \
    __typeof__(name) plain_##name __asm__("__real_" #name);                                                            \
    __typeof__(name) guarded_##name __asm__("__wrap_" #name)

WRAP(device_of);
WRAP(execute);
WRAP(run_kernel_count);
WRAP(llvm_cpu_of_host);
WRAP(pool_allocate);

typedef enum side { UNGUARDED, AFTER_A_FENCE, BEFORE_A_FENCE } side;

static _Thread_local side running;
static _Atomic int64_t repeated_launches;

ty_status guarded_llvm_cpu_of_host(const char *triple, const char *name, llvm_cpu *cpu) {
    const char *vectors = getenv("TEST_VECTORS");
    TRY(plain_llvm_cpu_of_host(triple, name, cpu));
    return vectors ? vectors_borrow(cpu, vectors) : TY_OK;
}

typedef struct fenced_buffer {
    buffer buffer;
    fenced memory;
} fenced_buffer;

static void destroy_fenced(buffer *b) {
    fence_free(((fenced_buffer *)b)->memory);
    free(b);
}

buffer *guarded_pool_allocate(ty_backend which, size_t bytes) {
    if (!running) return plain_pool_allocate(which, bytes);
    fenced_buffer *b = malloc(sizeof *b);
    assert_non_null(b);
    b->memory = fence(bytes, running == BEFORE_A_FENCE);
    b->buffer =
        (buffer){.references = 1, .data = b->memory.data, .bytes = bytes, .backend = which, .destroy = destroy_fenced};
    return &b->buffer;
}

static size_t no_workspace(program p, const scalar *parameters, int threads) {
    (void)p, (void)parameters, (void)threads;
    return 0;
}

static ty_status launch_fenced(program p, const launch *l) {
    const llvm_program *self = p;
    fenced shared = fence((size_t)self->workspace.shared_bytes, running == BEFORE_A_FENCE);
    fenced own = fence((size_t)workspace_private_bytes(&self->workspace, l->parameters), running == BEFORE_A_FENCE);
    for (int i = 0; i < self->phase_count; i++) {
        llvm_phase phase = self->code.phases[i];
        for (int64_t end = phase(l->arguments, l->parameters, shared.data, own.data, l->threads, 0, 0); end > 0; end--)
            phase(l->arguments, l->parameters, shared.data, own.data, l->threads, end - 1, end);
    }
    fence_free(shared);
    fence_free(own);
    repeated_launches += running == AFTER_A_FENCE;
    return TY_OK;
}

const backend *guarded_device_of(ty_backend which) {
    static _Thread_local backend fencing;
    if (!running) return plain_device_of(which);
    fencing = backend_llvm;
    fencing.workspace_bytes = no_workspace;
    fencing.launch = launch_fenced;
    return &fencing;
}

int64_t guarded_run_kernel_count(void) { return plain_run_kernel_count() - repeated_launches; }

/* The buffer that a plain run would have given for this output. */
static buffer *unfenced(const plan *p, size_t output, buffer *const *inputs, buffer *const *results, buffer **outputs) {
    int32_t number = p->outputs.at[output];
    if (number < 0) return NULL;
    if ((size_t)number < p->input_count) return buffer_retain(inputs[number]);
    for (size_t i = 0; i < output; i++)
        if (results[i] == results[output]) return buffer_retain(outputs[i]);
    buffer *copy = pool_copy(results[output], TY_BACKEND_LLVM);
    assert_non_null(copy);
    return copy;
}

/* Without `outputs`, the run leaves no trace. */
static ty_status run_fenced(side where, const executable *x, buffer *const *inputs, int64_t *slots, buffer **outputs) {
    const plan *p = &x->plan;
    buffer **copies = calloc(p->input_count + p->outputs.count + 1, sizeof(buffer *));
    assert_non_null(copies);
    buffer **results = copies + p->input_count;
    running = where;
    for (size_t i = 0; i < p->input_count; i++) {
        copies[i] = guarded_pool_allocate(x->backend, inputs[i]->bytes);
        if (inputs[i]->bytes) memcpy(copies[i]->data, inputs[i]->data, inputs[i]->bytes);
        if (!p->storages.at[i].written) fence_seal(((fenced_buffer *)copies[i])->memory);
    }
    ty_status status = plain_execute(x, copies, NULL, slots, results);
    running = UNGUARDED;
    for (size_t i = 0; outputs && status == TY_OK && i < p->input_count; i++)
        if (p->storages.at[i].written && inputs[i]->bytes) memcpy(inputs[i]->data, copies[i]->data, inputs[i]->bytes);
    for (size_t i = 0; outputs && status == TY_OK && i < p->outputs.count; i++)
        outputs[i] = unfenced(p, i, inputs, results, outputs);
    for (size_t i = 0; i < p->input_count + p->outputs.count; i++) buffer_release(copies[i]);
    free(copies);
    return status;
}

ty_status guarded_execute(const executable *x, buffer *const *inputs, const value_version *versions, int64_t *slots,
                          buffer **outputs) {
    if (x->backend != TY_BACKEND_LLVM) return plain_execute(x, inputs, versions, slots, outputs);
    executable apart = {.plan = x->plan, .backend = x->backend, .programs = x->programs};
    storage *storages = apart.plan.storages.at = calloc(x->plan.storages.count + 1, sizeof *storages);
    assert_non_null(storages);
    for (size_t i = 0; i < x->plan.storages.count; i++) {
        storages[i] = x->plan.storages.at[i];
        if (storages[i].kind == STORAGE_ARENA) storages[i].kind = STORAGE_OUTPUT;
    }
    ty_status status = run_fenced(AFTER_A_FENCE, &apart, inputs, slots, NULL);
    if (status == TY_OK) status = run_fenced(BEFORE_A_FENCE, &apart, inputs, slots, outputs);
    free(storages);
    return status;
}
