#include "base/lock.h"

#include <pthread.h>

static pthread_mutex_t locks[LOCK_COUNT];
static pthread_once_t prepared = PTHREAD_ONCE_INIT;

static void acquire_all(void) {
    for (int i = 0; i < LOCK_COUNT; i++) pthread_mutex_lock(&locks[i]);
}

static void release_all(void) {
    for (int i = LOCK_COUNT - 1; i >= 0; i--) pthread_mutex_unlock(&locks[i]);
}

static void prepare(void) {
    for (int i = 0; i < LOCK_COUNT; i++) pthread_mutex_init(&locks[i], NULL);
    pthread_atfork(acquire_all, release_all, release_all);
}

void lock_acquire(lock_name name) {
    pthread_once(&prepared, prepare);
    pthread_mutex_lock(&locks[name]);
}

void lock_release(lock_name name) { pthread_mutex_unlock(&locks[name]); }
