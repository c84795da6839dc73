/* The list and its runs are under LOCK_SUSPENDED, which is held for one step at a time. So threads can share the work
 * of a run, each can be cancelled on its own, and the child of a fork finds every run between two steps. */
#include "runtime/suspended.h"

#include "base/cancel.h"
#include "runtime/pool.h"

/* It lies in its run's bookkeeping. */
struct suspension {
    run run;
    size_t *steps_needed; /* by storage: one more than the last step that writes it, or 0 if none is left */
    suspension *next;
};

static _Atomic(suspension *) all;

/* The caller may change its own memory once the call returns, so the steps that are left read a copy. */
static bool copy_callers_inputs(run *r) {
    for (size_t i = 0; i < r->plan->input_count; i++) {
        buffer *input = r->buffers[i];
        if (!input || !input->shared_with_caller || (size_t)r->plan->storages.at[i].last < r->next) continue;
        /* One that was written is an output, which must stay where it is. */
        buffer *copy = r->plan->storages.at[i].written ? NULL : pool_copy(input, input->backend);
        if (!copy) return false;
        r->buffers[i] = copy;
        r->addresses[i] = copy->data;
        buffer_release(input);
    }
    return true;
}

suspension *suspended_prepare(run *r) {
    const plan *p = r->plan;
    suspension *s = ARENA_NEW(&r->bookkeeping, suspension, 1);
    size_t *steps_needed = ARENA_NEW(&r->bookkeeping, size_t, p->storages.count);
    int64_t *slots = arena_copy(&r->bookkeeping, r->slots, r->executable->slot_count, sizeof *slots);
    if (r->bookkeeping.failed || !copy_callers_inputs(r)) return NULL;
    r->slots = slots;
    s->steps_needed = steps_needed;
    for (size_t number = r->next; number < p->steps.count; number++) {
        const step *later = &p->steps.at[number];
        for (int32_t i = 0; i < step_place_count(p, later); i++)
            if (step_writes(p, later, i)) steps_needed[later->places[i].storage] = number + 1;
    }
    return s;
}

void suspended_add(suspension *s, const run *r) {
    s->run = *r;
    s->run.timed = false;
    cache_retain((cache_entry *)&r->executable->entry);
    for (size_t i = 0; i < r->plan->storages.count; i++) {
        buffer **b = &s->run.buffers[i];
        if (*b && s->steps_needed[i]) (*b)->unfinished = true;
        /* A reference to what no step uses any more would only keep others from writing to it in place. */
        if (*b && (size_t)r->plan->storages.at[i].last < r->next) {
            buffer_release(*b);
            *b = NULL;
        }
    }
    lock_acquire(LOCK_SUSPENDED);
    s->next = all;
    all = s;
    lock_release(LOCK_SUSPENDED);
}

static bool is_wanted(const suspension *s) {
    for (size_t i = 0; i < s->run.plan->storages.count; i++) {
        const buffer *b = s->run.buffers[i];
        if (b && s->steps_needed[i] > s->run.next && b->references > 1) return true;
    }
    return false;
}

void suspended_collect(void) {
    if (!atomic_load_explicit(&all, memory_order_relaxed)) return;
    suspension *wanted = NULL, *dead = NULL;
    lock_acquire(LOCK_SUSPENDED);
    for (suspension *s = all, *next; s; s = next) {
        suspension **list = is_wanted(s) ? &wanted : &dead;
        next = s->next;
        s->next = *list;
        *list = s;
    }
    all = wanted;
    lock_release(LOCK_SUSPENDED);
    while (dead) {
        run r = dead->run;
        dead = dead->next;
        run_end(&r, NULL);
        executable_release((executable *)r.executable);
    }
}

/* The run that has yet to write the buffer, or NULL. Another may hold it too, as a finished input. */
static suspension *writer_of(const buffer *b) {
    for (suspension *s = all; s; s = s->next)
        for (size_t i = 0; i < s->run.plan->storages.count; i++)
            if (s->run.buffers[i] == b && s->steps_needed[i] > s->run.next) return s;
    return NULL;
}

static ty_status advance(suspension *s) {
    run *r = &s->run;
    const step *ran = &r->plan->steps.at[r->next];
    TRY(run_next_step(r));
    for (int32_t i = 0; i < step_place_count(r->plan, ran); i++) {
        int32_t used = ran->places[i].storage;
        if (r->buffers[used] && s->steps_needed[used] == r->next) r->buffers[used]->unfinished = false;
    }
    return TY_OK;
}

ty_status suspended_await(const buffer *b) {
    if (!b || !b->unfinished) return TY_OK;
    while (b->unfinished) {
        TRY(cancel_check());
        lock_acquire(LOCK_SUSPENDED);
        suspension *s = writer_of(b);
        ty_status status = s ? advance(s) : TY_OK;
        lock_release(LOCK_SUSPENDED);
        TRY(status);
    }
    suspended_collect();
    return TY_OK;
}

ty_status suspended_finish(const buffer *b) {
    bool ignored = cancel_set_ignored(true);
    ty_status status = suspended_await(b);
    cancel_set_ignored(ignored);
    return status;
}
