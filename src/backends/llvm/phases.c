/* Each rule is here in both of its forms, C first and then loop IR, so that they change together. */
#include "backends/llvm/phases.h"

#include "backends/codegen/ir/sizes.h"
#include "base/workers.h"

/* A worker claims max(1, items / (RANGES_PER_THREAD * threads)) items at a time: single items balance a short kernel,
 * and longer ranges spare a long one most of its claims. */
enum { RANGES_PER_THREAD = 32 };

size_t phases_workspace_bytes(const workspace_needs *needs, const scalar *parameters, int threads) {
    size_t bytes;
    if (__builtin_mul_overflow(workspace_private_bytes(needs, parameters), threads, &bytes)) return PTRDIFF_MAX;
    return bytes < PTRDIFF_MAX ? bytes + (size_t)needs->shared_bytes : PTRDIFF_MAX;
}

ir_value phases_lower_workspace_bytes(ir_function *f, const workspace_needs *needs, ir_value private_bytes,
                                      ir_value threads) {
    return ir_saturating_add(f, ir_saturating_mul(f, private_bytes, threads), ir_int(f, needs->shared_bytes));
}

ir_value phases_lower_private_bytes(ir_function *f, const workspace_needs *needs, const ir_value *sizes) {
    ir_value grown = ir_int(f, 0);
    for (int i = 0; i < needs->parameter_count; i++)
        if (needs->growth[i])
            grown = ir_saturating_add(f, grown, ir_saturating_mul(f, sizes[i], ir_int(f, needs->growth[i])));
    return ir_with_int(f, OP_ADD, ir_round_up(f, grown, WORKSPACE_ALIGNMENT), needs->private_bytes);
}

/* One run of a phase, which its workers share. */
typedef struct phase_job {
    const launch *launch;
    llvm_phase code;
    int64_t shared_bytes, private_bytes;
} phase_job;

/* The same in an export, as i64s on the stack. The next unclaimed item has a cache line to itself. */
enum {
    JOB_CODE,
    JOB_ARGUMENTS,
    JOB_PARAMETERS,
    JOB_WORKSPACE,
    JOB_THREADS,
    JOB_POOL,
    JOB_SHARED_BYTES,
    JOB_PRIVATE_BYTES,
    JOB_ITEMS,
    JOB_GRAIN,
    JOB_NEXT_ITEM = 16,
    JOB_WORDS = 24
};

/* The i64s of NAME_threads: {int count; void (*run)(task, context, user); void *user;}. */
enum { POOL_RUN = 1, POOL_USER };

static ir_value word(ir_function *f, ir_value words, int number) { return ir_read(f, words, ir_int(f, number)); }

static ir_value pointer_word(ir_function *f, ir_value words, int number) {
    return ir_as_pointer(f, word(f, words, number), TY_U8);
}

/* Gives the phase's number of items. */
static int64_t call_phase(const phase_job *job, int64_t begin, int64_t end, int worker) {
    const launch *l = job->launch;
    char *own = l->workspace ? (char *)l->workspace + job->shared_bytes + worker * job->private_bytes : NULL;
    return job->code(l->arguments, l->parameters, l->workspace, own, l->threads, begin, end);
}

static ir_value lower_call_phase(ir_function *f, ir_value job, ir_value begin, ir_value end, ir_value worker) {
    ir_value code = pointer_word(f, job, JOB_CODE), arguments = pointer_word(f, job, JOB_ARGUMENTS);
    ir_value parameters = pointer_word(f, job, JOB_PARAMETERS), workspace = pointer_word(f, job, JOB_WORKSPACE);
    ir_value shared_bytes = word(f, job, JOB_SHARED_BYTES), private_bytes = word(f, job, JOB_PRIVATE_BYTES);
    ir_value own = ir_offset(f, workspace, ir_add(f, shared_bytes, ir_mul(f, worker, private_bytes)));
    ir_value threads = word(f, job, JOB_THREADS);
    return IR_CALL_WITH(f, ir_vector(TY_I64, 1), code, arguments, parameters, workspace, own, threads, begin, end);
}

static void run_items(void *job, int64_t begin, int64_t end, int worker) { call_phase(job, begin, end, worker); }

/* void phase.task(job, int worker), which also does the claiming that workers_run does here. */
static void lower_task(ir_function *f) {
    ir_value job = ir_formal(f, ir_pointer(TY_I64));
    ir_value worker = ir_cast(f, ir_formal(f, ir_vector(TY_I32, 1)), TY_I64);
    ir_value items = word(f, job, JOB_ITEMS), grain = word(f, job, JOB_GRAIN);
    ir_repeat(f, items); /* no worker claims more often */
    ir_value begin = ir_fetch_add(f, ir_offset(f, job, ir_int(f, JOB_NEXT_ITEM)), grain);
    ir_return_if(f, ir_binary(f, OP_LE, items, begin), IR_NONE);
    lower_call_phase(f, job, begin, ir_min(f, ir_add(f, begin, grain), items), worker);
    ir_end(f);
    ir_return(f, IR_NONE);
}

void phase_run(llvm_phase code, const workspace_needs *needs, const launch *l) {
    phase_job job = {l, code, needs->shared_bytes, workspace_private_bytes(needs, l->parameters)};
    int64_t items = call_phase(&job, 0, 0, 0);
    workers_run(run_items, &job, items, items / (RANGES_PER_THREAD * (int64_t)l->threads), l->threads);
}

/* void phase.run(job), whose words before JOB_ITEMS are filled in. */
static void lower_run(ir_function *f) {
    ir_value job = ir_formal(f, ir_pointer(TY_I64)), zero = ir_int(f, 0);
    ir_value items = lower_call_phase(f, job, zero, zero, zero), threads = word(f, job, JOB_THREADS);
    ir_if(f, ir_with_int(f, OP_LE, ir_min(f, items, threads), 1));
    lower_call_phase(f, job, zero, items, zero);
    ir_else(f);
    ir_value ranges = ir_with_int(f, OP_MAX, ir_with_int(f, OP_MUL, threads, RANGES_PER_THREAD), 1);
    ir_write(f, job, ir_int(f, JOB_ITEMS), items);
    ir_write(f, job, ir_int(f, JOB_GRAIN), ir_with_int(f, OP_MAX, ir_div(f, items, ranges), 1));
    ir_write(f, job, ir_int(f, JOB_NEXT_ITEM), zero);
    ir_value pool = ir_as_pointer(f, word(f, job, JOB_POOL), TY_I64);
    ir_value run = pointer_word(f, pool, POOL_RUN), user = pointer_word(f, pool, POOL_USER);
    IR_CALL_WITH(f, IR_VOID, run, ir_symbol(f, "phase.task"), job, user);
    ir_end(f);
    ir_return(f, IR_NONE);
}

void phase_lower_run(ir_function *f, ir_value code, const workspace_needs *needs, ir_value private_bytes,
                     const ir_launch *l) {
    const ir_value words[JOB_ITEMS] = {[JOB_CODE] = code,
                                       [JOB_ARGUMENTS] = l->arguments,
                                       [JOB_PARAMETERS] = l->parameters,
                                       [JOB_WORKSPACE] = l->workspace,
                                       [JOB_THREADS] = l->threads,
                                       [JOB_POOL] = l->pool,
                                       [JOB_SHARED_BYTES] = ir_int(f, needs->shared_bytes),
                                       [JOB_PRIVATE_BYTES] = private_bytes};
    ir_value job = ir_array(f, TY_I64, JOB_WORDS);
    for (int i = 0; i < JOB_ITEMS; i++) ir_write(f, job, ir_int(f, i), ir_as_integer(f, words[i]));
    IR_CALL_WITH(f, IR_VOID, ir_symbol(f, "phase.run"), job);
}

void phases_lower_support(ir_module *m) {
    ir_function *task = ir_define(m, false, "phase.task"), *run = ir_define(m, false, "phase.run");
    if (!task || !run) return;
    lower_task(task);
    lower_run(run);
}
