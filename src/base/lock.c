#include "base/lock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

/* The wait for visits times out: the waiter may be a signal handler that interrupted a visit, which then never ends. */
#define PATIENCE_MILLISECONDS 5000

static pthread_mutex_t locks[LOCK_COUNT];
static pthread_once_t prepared = PTHREAD_ONCE_INIT;
static atomic_int visits, forks, generation = 1;
static atomic_bool exiting;

static void sleep_a_millisecond(void) { nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL); }

static void await_visits(void) {
    for (int waited = 0; visits > 0 && waited < PATIENCE_MILLISECONDS; waited++) sleep_a_millisecond();
}

static void before_fork(void) {
    forks++;
    await_visits();
    for (int i = 0; i < LOCK_COUNT; i++) pthread_mutex_lock(&locks[i]);
}

static void release_all(void) {
    for (int i = LOCK_COUNT - 1; i >= 0; i--) pthread_mutex_unlock(&locks[i]);
}

static void after_fork_in_parent(void) {
    release_all();
    forks--;
}

static void after_fork_in_child(void) {
    release_all();
    visits = forks = 0;
    generation++;
}

static void prepare(void) {
    for (int i = 0; i < LOCK_COUNT; i++) pthread_mutex_init(&locks[i], NULL);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

int lock_generation(void) { return generation; }

void lock_acquire(lock_name name) {
    pthread_once(&prepared, prepare);
    pthread_mutex_lock(&locks[name]);
}

void lock_release(lock_name name) { pthread_mutex_unlock(&locks[name]); }

/* As in Dekker's algorithm, a visitor and a waiter each announce themselves before they look for the other, so at least
 * one of the two backs off. */
bool lock_begin_visit(void) {
    for (;;) {
        visits++;
        if (!exiting && forks == 0) return true;
        visits--;
        if (exiting) return false;
        sleep_a_millisecond();
    }
}

void lock_end_visit(void) { visits--; }

static void end_visits(void) {
    if (!atomic_exchange(&exiting, true)) await_visits();
}

void lock_end_visits_at_exit(void) { atexit(end_visits); }
