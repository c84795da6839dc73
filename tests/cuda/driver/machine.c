/* Control flow. Each lane has its own place in the code, and those furthest behind run first, so that lanes which
 * part at a branch meet again. A warp runs until all its lanes wait at a barrier or have ended. */
#include "machine.h"

#include <limits.h>
#include <stdlib.h>

typedef struct machine {
    block block;
    warp *warps;
    int warp_count, thread_count;
} machine;

void machine_fault(const warp *w, const instruction *in, int lane, CUresult code, const char *problem) {
    const block *b = w->block;
    convert_set_rounding(ROUND_NEAREST);
    fault(code, "%s (kernel %s, PTX line %d, block %u,%u,%u, thread %d)", problem, b->launch->kernel->name, in->line,
          b->position[0], b->position[1], b->position[2], w->first_thread + lane);
}

static const instruction *code_of(const warp *w) { return w->block->launch->kernel->module->code; }

static lane_set guarded_lanes(const warp *w, const instruction *in, lane_set group) {
    if (in->guard == NO_REGISTER) return group;
    lane_set set = 0;
    for (int lane = 0; lane < WARP_LANES; lane++) set |= (lane_set)(w->registers[in->guard][lane] & 1) << lane;
    return group & (in->guard_negated ? ~set : set);
}

static void move_lanes(warp *w, lane_set group, int pc) { FOR_EACH_LANE(lane, group) w->pc[lane] = pc; }

/* Sends the active lanes where the instruction at `pc` says. */
static void transfer(warp *w, const instruction *in, int pc) {
    uint64_t *link = w->registers[in->operands[0].registers[0]];
    FOR_EACH_LANE(lane, w->active) {
        if (in->flow == FLOW_CALL) link[lane] = (uint64_t)pc + 1;
        if (in->flow == FLOW_RETURN) w->pc[lane] = (int)link[lane];
    }
    if (in->flow == FLOW_BRANCH || in->flow == FLOW_CALL) move_lanes(w, w->active, in->target);
    if (in->flow == FLOW_COLLECTIVE) move_lanes(w, w->active, pc);
    if (in->flow == FLOW_COLLECTIVE) w->stalled |= w->active;
    if (in->flow == FLOW_BARRIER) w->at_barrier |= w->active;
    if (in->flow == FLOW_EXIT) w->exited |= w->active;
}

/* Runs lanes that are all at `pc` until they part, must wait, or reach `limit`, where others are. */
static void run_group(warp *w, lane_set group, int pc, int limit) {
    const instruction *code = code_of(w);
    while (pc < limit) {
        const instruction *in = &code[pc];
        w->active = guarded_lanes(w, in, group);
        counts.instructions++;
        if (w->active == 0) {
            pc++;
        } else if (in->flow == FLOW_NEXT || (in->flow == FLOW_COLLECTIVE && w->active == ALL_LANES)) {
            in->run(w, in);
            pc++;
        } else if (in->flow == FLOW_BRANCH && w->active == group) {
            pc = in->target;
        } else {
            move_lanes(w, group, pc + 1);
            transfer(w, in, pc);
            return;
        }
    }
    move_lanes(w, group, pc);
}

static int earliest(const warp *w, lane_set set) {
    int pc = INT_MAX;
    FOR_EACH_LANE(lane, set) pc = w->pc[lane] < pc ? w->pc[lane] : pc;
    return pc;
}

/* Lanes that come back from code further on may be the last to reach where the others wait. */
static bool all_wait_together(const warp *w) {
    bool together = w->stalled == ALL_LANES;
    for (int lane = 1; together && lane < WARP_LANES; lane++) together = w->pc[lane] == w->pc[0];
    return together;
}

static void run_warp(warp *w) {
    for (;;) {
        if (all_wait_together(w)) w->stalled = 0;
        lane_set ready = ~(w->exited | w->at_barrier | w->stalled);
        if (!ready) break;
        int pc = earliest(w, ready);
        lane_set group = 0;
        FOR_EACH_LANE(lane, ready | w->stalled) group |= (lane_set)(w->pc[lane] == pc) << lane;
        w->stalled &= ~group;
        int limit = earliest(w, ready & ~group);
        FOR_EACH_LANE(lane, w->stalled) limit = w->pc[lane] > pc && w->pc[lane] < limit ? w->pc[lane] : limit;
        run_group(w, group, pc, limit);
    }
    if (!w->stalled) return;
    int lane = __builtin_ctz(w->stalled);
    machine_fault(w, &code_of(w)[w->pc[lane]], lane, CUDA_ERROR_LAUNCH_FAILED,
                  "a divergent warp: not all of its lanes reach an instruction that needs them all");
}

static lane_set lanes_in_use(const machine *m, const warp *w) {
    int count = m->thread_count - w->first_thread;
    return count >= WARP_LANES ? ALL_LANES : (1U << count) - 1;
}

/* Lets the block past the barrier that it waits at. False if it has ended. */
static bool pass_barrier(machine *m) {
    const warp *waiting = NULL;
    for (int i = 0; i < m->warp_count; i++)
        if (m->warps[i].at_barrier) waiting = &m->warps[i];
    if (!waiting) return false;
    int after = waiting->pc[__builtin_ctz(waiting->at_barrier)];
    for (warp *w = m->warps; w < m->warps + m->warp_count; w++) {
        FOR_EACH_LANE(lane, lanes_in_use(m, w)) {
            if (w->at_barrier >> lane & 1 && w->pc[lane] == after) continue;
            machine_fault(w, &code_of(w)[after - 1], lane, CUDA_ERROR_LAUNCH_FAILED,
                          "a divergent barrier: this thread does not reach it");
        }
        w->at_barrier = 0;
    }
    warpgroups_check_barrier(&m->block, m->warps, m->warp_count, &code_of(waiting)[after - 1]);
    counts.barriers += m->warp_count;
    return true;
}

static void fill(lanes values, uint64_t value) {
    for (int lane = 0; lane < WARP_LANES; lane++) values[lane] = value;
}

static void run_block(machine *m) {
    block *b = &m->block;
    b->when.block = ++b->when.now;
    memset(b->static_shared.bytes, POISON, b->static_shared.size);
    memset(b->dynamic_shared.bytes, POISON, b->dynamic_shared.size);
    for (warp *w = m->warps; w < m->warps + m->warp_count; w++) {
        for (int axis = 0; axis < 3; axis++) fill(w->registers[REGISTER_CTAID + axis], b->position[axis]);
        move_lanes(w, ALL_LANES, b->launch->kernel->start);
        w->exited = ~lanes_in_use(m, w);
        w->copy_count = w->factor_read_count = 0;
        w->unfenced = 0;
    }
    do {
        b->when.now++;
        for (int i = 0; i < m->warp_count; i++) run_warp(&m->warps[i]);
    } while (pass_barrier(m));
}

static void run_grid(void *context) {
    machine *m = context;
    const unsigned *grid = m->block.launch->grid;
    unsigned *at = m->block.position;
    for (at[2] = 0; at[2] < grid[2]; at[2]++)
        for (at[1] = 0; at[1] < grid[1]; at[1]++)
            for (at[0] = 0; at[0] < grid[0]; at[0]++) run_block(m);
}

static void *poisoned(size_t bytes) { return memset(host_allocate(bytes, 1), POISON, bytes); }

static void start_warp(warp *w, block *b, int first_thread) {
    const launch *l = b->launch;
    const module *m = l->kernel->module;
    w->block = b;
    w->first_thread = first_thread;
    w->registers = poisoned((size_t)m->register_count * sizeof(lanes));
    w->frames = poisoned((size_t)m->frame_bytes * WARP_LANES);
    for (int i = 0; i < m->constant_count; i++) fill(w->registers[m->constants[i].number], m->constants[i].value);
    for (int lane = 0; lane < WARP_LANES; lane++) {
        unsigned rest = (unsigned)(first_thread + lane);
        w->registers[REGISTER_LANEID][lane] = (uint64_t)lane;
        for (int axis = 0; axis < 3; axis++) {
            w->registers[REGISTER_TID + axis][lane] = rest % l->block[axis];
            w->registers[REGISTER_NTID + axis][lane] = l->block[axis];
            w->registers[REGISTER_NCTAID + axis][lane] = l->grid[axis];
            rest /= l->block[axis];
        }
    }
}

static region shared_region(size_t bytes) { return (region){.bytes = host_allocate(bytes, 1), .size = bytes}; }

static void free_shared_region(region *r) {
    region_forget(r);
    free(r->bytes);
}

CUresult machine_run(const launch *l, moment *when) {
    machine m = {.thread_count = (int)(l->block[0] * l->block[1] * l->block[2])};
    m.block = (block){.launch = l,
                      .static_shared = shared_region((size_t)l->kernel->shared_bytes),
                      .dynamic_shared = shared_region(l->dynamic_shared_bytes),
                      .when = *when};
    m.warp_count = (m.thread_count + WARP_LANES - 1) / WARP_LANES;
    m.warps = host_allocate((size_t)m.warp_count, sizeof *m.warps);
    for (int i = 0; i < m.warp_count; i++) start_warp(&m.warps[i], &m.block, i * WARP_LANES);

    CUresult result = fault_catch(run_grid, &m);

    *when = m.block.when;
    for (int i = 0; i < m.warp_count; i++) {
        free(m.warps[i].registers);
        free(m.warps[i].frames);
        free(m.warps[i].copies);
        free(m.warps[i].factor_reads);
    }
    free(m.warps);
    free_shared_region(&m.block.static_shared);
    free_shared_region(&m.block.dynamic_shared);
    return result;
}
