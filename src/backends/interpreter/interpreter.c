/* The reference backend. It runs kernels as they are written, with lazy/scalar.h for the arithmetic and nothing from
 * codegen/, so that it can judge the other backends. Threads share out the rows of a kernel that has several stages,
 * and otherwise the outer positions; no result depends on who computes it. */
#include "backends/interpreter/stage.h"
#include "base/cancel.h"
#include "base/workers.h"

#include <stdatomic.h>

/* The least work, in values times positions, that is worth handing to a thread. */
#define RANGE_WORK 100000.0

typedef struct interpreter_program {
    arena memory; /* this struct is in it */
    const kernel *kernel;
    prepared_stage *stages;
    int32_t most_values;
} interpreter_program;

typedef struct interpreter_job {
    const interpreter_program *program;
    const launch *launch;
    const stage_loops *loops; /* of each stage */
    workers_task task;
    int64_t grain;
    atomic_bool cancelled;
} interpreter_job;

static void interpreter_unload(program p) { arena_free(&((interpreter_program *)p)->memory); }

static interpreter_program *prepare(const kernel *k) {
    arena memory = {0};
    interpreter_program *p = ARENA_NEW(&memory, interpreter_program, 1);
    prepared_stage *stages = ARENA_NEW(&memory, prepared_stage, k->stage_count);
    int32_t most_values = 0;
    for (int i = 0; !memory.failed && i < k->stage_count; i++) {
        prepare_stage(&memory, &k->stages[i], &stages[i]);
        if (k->stages[i].value_count > most_values) most_values = k->stages[i].value_count;
    }
    if (memory.failed) {
        arena_free(&memory);
        return NULL;
    }
    *p = (interpreter_program){.memory = memory, .kernel = k, .stages = stages, .most_values = most_values};
    return p;
}

static ty_status interpreter_compile(const kernel *const *kernels, size_t count, program *programs) {
    for (size_t i = 0; i < count; i++) {
        programs[i] = prepare(kernels[i]);
        if (programs[i]) continue;
        while (i > 0) interpreter_unload(programs[--i]);
        return error_status();
    }
    return TY_OK;
}

/* A bump allocator over the workspace; without a `start`, it only measures. `used` saturates at SIZE_MAX. */
typedef struct carver {
    char *start;
    size_t used;
} carver;

static void *carve(carver *c, size_t count, size_t size) {
    void *piece = c->start ? c->start + c->used : NULL;
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2 || c->used > SIZE_MAX / 4)
        c->used = SIZE_MAX;
    else
        c->used += (bytes + 63) / 64 * 64;
    return piece;
}

static interpreter_thread carve_thread(carver *c, const interpreter_program *p, const scalar *parameters) {
    const kernel *k = p->kernel;
    void **scratches = carve(c, (size_t)k->scratch_count, sizeof *scratches);
    for (int i = 0; i < k->scratch_count; i++) {
        void *scratch = carve(c, (size_t)k->scratches[i].row_elements, dtype_size(k->scratches[i].dtype));
        if (scratches) scratches[i] = scratch;
    }
    int64_t most_items = 0;
    for (int i = 0; i < k->stage_count; i++) {
        int64_t items = prepared_stage_sort_items(&p->stages[i], parameters);
        if (items > most_items) most_items = items;
    }
    interpreter_thread t = {.cursor.scratches = scratches};
    t.cursor.registers = carve(c, (size_t)p->most_values, sizeof(lane_register));
    t.fold = carve(c, 1, sizeof(fold));
    t.sort_items = carve(c, (size_t)most_items, sizeof(sort_item));
    return t;
}

/* The workspace holds the loops of the stages, and then the memory of each thread. Gives the offset of one thread's. */
static size_t workspace_before(program p, const scalar *parameters, int thread) {
    carver one = {0}, all = {0};
    carve_thread(&one, p, parameters);
    carve(&all, (size_t)((const interpreter_program *)p)->kernel->stage_count, sizeof(stage_loops));
    carve(&all, (size_t)thread, one.used);
    return all.used;
}

static interpreter_thread thread_of(const interpreter_job *job, int worker) {
    const launch *l = job->launch;
    carver c = {l->workspace, workspace_before((program)job->program, l->parameters, worker)};
    interpreter_thread t = carve_thread(&c, job->program, l->parameters);
    t.cursor.launch = l;
    return t;
}

static void run_blocks(void *context, int64_t begin, int64_t end, int worker) {
    const interpreter_job *job = context;
    interpreter_thread t = thread_of(job, worker);
    prepared_stage_run(&t, &job->program->stages[0], &job->loops[0], 0, begin, end);
}

static void run_rows(void *context, int64_t begin, int64_t end, int worker) {
    const interpreter_job *job = context;
    const kernel *k = job->program->kernel;
    interpreter_thread t = thread_of(job, worker);
    cursor_enter(&t.cursor, &k->stages[0], &job->loops[0]);
    cursor_seek(&t.cursor, 0, k->row_axes, begin);
    for (int64_t row = begin; row < end; row++) {
        for (int i = 0; i < k->stage_count; i++) {
            int64_t blocks = stage_loops_block_count(&job->loops[i], k->row_axes, k->stages[i].outer_count);
            prepared_stage_run(&t, &job->program->stages[i], &job->loops[i], k->row_axes, 0, blocks);
        }
        cursor_advance(&t.cursor, 0, k->row_axes);
    }
}

/* An interpreted kernel can take minutes, so the caller, who is worker 0, asks between ranges whether to stop. */
static void run_until_cancelled(void *context, int64_t begin, int64_t end, int worker) {
    interpreter_job *job = context;
    for (; begin < end && !job->cancelled; begin += job->grain) {
        job->task(job, begin, end - begin < job->grain ? end : begin + job->grain, worker);
        if (worker == 0 && cancel_is_requested()) job->cancelled = true;
    }
}

static double stage_work(const kernel_stage *stage, const stage_loops *loops) {
    double work = stage->value_count;
    for (int axis = 0; axis < stage->axis_count; axis++) work *= (double)loops->extents[axis];
    return work;
}

static ty_status interpreter_launch(program loaded, const launch *l) {
    const interpreter_program *p = loaded;
    const kernel *k = p->kernel;
    bool by_rows = k->stage_count > 1;
    stage_loops *loops = l->workspace;
    double work = 0;
    for (int i = 0; i < k->stage_count; i++) {
        loops[i] = prepared_stage_loops(&p->stages[i], l->parameters, by_rows ? k->row_axes : 0);
        work += stage_work(&k->stages[i], &loops[i]);
    }
    int64_t count = stage_loops_block_count(&loops[0], 0, by_rows ? k->row_axes : k->stages[0].outer_count);
    int64_t grain = work > RANGE_WORK ? (int64_t)((double)count * RANGE_WORK / work) : count;
    interpreter_job job = {.program = p,
                           .launch = l,
                           .loops = loops,
                           .task = by_rows ? run_rows : run_blocks,
                           .grain = grain > 1 ? grain : 1};
    workers_run(l->cancellable && count > grain ? run_until_cancelled : job.task, &job, count, grain, l->threads);
    return job.cancelled ? cancel_failure() : TY_OK;
}

static ty_status interpreter_open(void) { return TY_OK; }

const backend backend_cpu = {
    .host_memory = true,
    .open = interpreter_open,
    .allocate = memory_allocate_data,
    .free = memory_free_data,
    .copy_in = backend_host_copy,
    .copy_out = backend_host_copy,
    .copy = backend_host_copy,
    .compile = interpreter_compile,
    .unload = interpreter_unload,
    .workspace_bytes = workspace_before,
    .launch = interpreter_launch,
    .synchronise = backend_host_synchronise,
};
