/* What else the process may be doing: forking, exiting, using another locale, another LLVM or other rounding. Each test
 * does its work in a child, so that the first ones meet a library that has not yet loaded anything. */
#include "guest.h"

#include <dlfcn.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOT_HERE = 77 };

static void expect_passes(bool (*work)(void)) {
    outcome o = process_wait(process_fork(work));
    if (o.status == NOT_HERE) skip();
    assert_string_equal(expect_outcome(o, 0, "").err, "");
}

static bool turn_off_the_disk_cache(void) { return succeeded(ty_set_cache_dir("")); }

static bool a_child_computes(int form) {
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(computes_rightly(0) && computes_rightly(form) ? 0 : 1);
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

static bool fork_before_and_after_work(void) {
    return succeeded(ty_set_threads(3)) && a_child_computes(1) && computes_rightly(0) && a_child_computes(1) &&
           computes_rightly(2);
}

UNIT_TEST(a_child_and_its_parent_both_go_on) { expect_passes(fork_before_and_after_work); }

static atomic_bool stopping;

static void *keep_compiling(void *right) {
    for (int form = 0; !stopping; form++) *(bool *)right &= computes_rightly(form);
    return NULL;
}

static bool fork_beside_busy_threads(void) {
#ifdef __SANITIZE_ADDRESS__
    _exit(NOT_HERE); /* its malloc may be locked in the child */
#endif
    pthread_t threads[2];
    bool right[] = {true, true}, passed = turn_off_the_disk_cache() && succeeded(ty_set_threads(3));
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, keep_compiling, &right[i]);
    for (int i = 0; passed && i < environment_number("TEST_RUNS", 4); i++) passed = a_child_computes(1000 - i);
    stopping = true;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    return passed && right[0] && right[1];
}

UNIT_TEST(a_fork_may_come_while_other_threads_compile_and_run) { expect_passes(fork_beside_busy_threads); }

enum { CLAIMED_FORM = 77 };

static void *fork_a_child(void *right) {
    *(bool *)right &= a_child_computes(CLAIMED_FORM);
    return NULL;
}

/* The library asks before it compiles each kernel that the thread has claimed, so some of the first forks catch a
 * claim. The interpreter goes on to ask thousands of times as it runs. */
static bool fork_a_child_for_the_same_kernels(void *right) {
    static int forks_left = 8;
    if (forks_left-- <= 0) return false;
    pthread_t thread;
    pthread_create(&thread, NULL, fork_a_child, right);
    pthread_join(thread, NULL);
    return false;
}

static bool fork_while_a_kernel_is_claimed(void) {
    bool right = turn_off_the_disk_cache() && succeeded(ty_set_threads(1)) && computes_rightly(0);
    ty_set_cancel_callback(fork_a_child_for_the_same_kernels, &right);
    return computes_rightly(CLAIMED_FORM) && right;
}

UNIT_TEST(a_child_does_not_wait_for_its_parent_to_compile) { expect_passes(fork_while_a_kernel_is_claimed); }

static void compute_at_exit(void) {
    bool known_works = computes_rightly(0);
    ty_scope_open();
    ty_tensor *x = ty_cumsum(ty_ones(TY_DIMS(100), TY_F32), 0);
    bool refused = ty_eval(&x, 1) == TY_ERROR_STATE && strstr(ty_last_error(), "exiting");
    refused |= ty_backend_of(x) == TY_BACKEND_CPU;
    _exit(known_works && refused && ty_set_backend(TY_BACKEND_CPU) == TY_OK && computes_rightly(1) ? 0 : 1);
}

/* Handlers run last first, so this one comes after those of every library that Tarry opens. */
static bool exit_with_work_to_do(void) {
    if (atexit(compute_at_exit) == 0 && turn_off_the_disk_cache() && computes_rightly(0)) exit(2);
    return false;
}

UNIT_TEST(an_exit_handler_may_run_what_was_compiled_before) { expect_passes(exit_with_work_to_do); }

static atomic_bool has_compiled;

static void *compile_until_the_end(void *unused) {
    for (int length = 1;; length++) {
        ty_scope scope = ty_scope_open();
        ty_tensor *x = ty_rand(TY_DIMS(100), TY_F32);
        for (int i = 0; i < length % 50; i++) x = ty_tanh(x);
        if (ty_eval(&x, 1) == TY_OK) has_compiled = true;
        ty_scope_close(scope);
    }
    return unused;
}

static void linger(void) {
    usleep(100000);
    _exit(0);
}

static bool exit_beside_a_busy_thread(void) {
    pthread_t thread;
    if (atexit(linger) != 0 || !turn_off_the_disk_cache()) return false;
    if (pthread_create(&thread, NULL, compile_until_the_end, NULL) != 0) return false;
    while (!has_compiled) usleep(1000);
    exit(2);
}

UNIT_TEST(an_exit_may_come_while_another_thread_compiles) { expect_passes(exit_beside_a_busy_thread); }

static void *other_llvm;

static bool open_other_llvm(void) {
    for (int major = 11; !other_llvm && major < 19; major++)
        other_llvm = dlopen(formatted("libLLVM-%d.so.1", major), RTLD_NOW | RTLD_GLOBAL);
    if (!other_llvm || ty_set_backend(TY_BACKEND_LLVM) != TY_OK) _exit(NOT_HERE);
    return true;
}

static bool other_llvm_works(void) {
    void *(*create)(const char *name);
    char *(*print)(void *module);
    void *addresses[] = {dlsym(RTLD_DEFAULT, "LLVMModuleCreateWithName"), dlsym(other_llvm, "LLVMPrintModuleToString")};
    memcpy(&create, &addresses[0], sizeof create);
    memcpy(&print, &addresses[1], sizeof print);
    return addresses[0] == dlsym(other_llvm, "LLVMModuleCreateWithName") && strstr(print(create("theirs")), "theirs");
}

static bool open_other_llvm_first(void) {
    return turn_off_the_disk_cache() && open_other_llvm() && other_llvm_works() && computes_rightly(0) &&
           other_llvm_works();
}

static bool open_other_llvm_later(void) {
    return turn_off_the_disk_cache() && computes_rightly(0) && open_other_llvm() && computes_rightly(1) &&
           other_llvm_works();
}

UNIT_TEST(another_llvm_may_be_loaded_before) { expect_passes(open_other_llvm_first); }
UNIT_TEST(another_llvm_may_be_loaded_after) { expect_passes(open_other_llvm_later); }

static bool print_file(const char *path) {
    size_t count;
    const unsigned char *bytes = (const unsigned char *)contents_of(path, &count);
    for (size_t i = 0; i < count; i++) printf("%02x", bytes[i]);
    return true;
}

/* Prints all the kinds of text that have numbers in them, and the files that it writes. */
static bool write_numbers(void) {
    ty_scope_open();
    bool ok = turn_off_the_disk_cache() && succeeded(ty_set_threads(1)) && succeeded(ty_set_debug("graph,source"));
    ty_tensor *x = ty_gelu(ty_linspace(-1.5, 2.25, 20, TY_F32));
    ok = ok && succeeded(ty_print(x)) && succeeded(ty_print(ty_mul(ty_cast(x, TY_F64), ty_float(1.5e-9))));
    ok = ok && ty_check(ty_dropout(x, 1.5, true)) != TY_OK && puts(ty_last_error()) > 0;
    ty_module *model = ty_linear_new(2, 2, true);
    ty_optimizer *optimizer = ty_adam_new(model, NULL);
    ok = ok && ty_optimizer_set_lr(optimizer, -0.5) != TY_OK && puts(ty_last_error()) > 0;
    ok = ok && succeeded(ty_checkpoint_save(model, optimizer, NULL, scratch("model"), NULL, 0)) &&
         succeeded(ty_checkpoint_load(model, optimizer, NULL, scratch("model"))) && print_file(scratch("model"));
    return ok && succeeded(ty_npy_save(x, scratch("x"))) && succeeded(ty_print(ty_npy_load(scratch("x"))));
}

static bool write_numbers_with_commas(void) {
    return setenv("LOCPATH", scratch(""), 1) == 0 && setlocale(LC_ALL, "comma") &&
           strcmp(formatted("%.1f", 1.5), "1,5") == 0 && write_numbers() && strcmp(formatted("%.1f", 1.5), "1,5") == 0;
}

UNIT_TEST(a_locale_with_a_decimal_comma_changes_nothing) {
    const char *command = "localedef --inputfile=de_DE --charmap=ISO-8859-1 \"$0\"";
    if (process_wait(process_start((const char *[]){"/bin/sh", "-c", command, scratch("comma"), NULL})).status != 0)
        skip();
    outcome plain = expect_outcome(process_wait(process_fork(write_numbers)), 0, "");
    outcome with_commas = expect_outcome(process_wait(process_fork(write_numbers_with_commas)), 0, "");
    assert_non_null(strstr(plain.out, "1.5"));
    assert_string_equal(with_commas.out, plain.out);
    assert_string_equal(with_commas.err, plain.err);
}

enum { THIRDS = 1 << 20 };

static bool divide_on(int threads, float *thirds) {
    ty_scope scope = ty_scope_open();
    ty_tensor *x = ty_div(ty_arange(0, THIRDS, 1, TY_F32), ty_float(3));
    bool ok = succeeded(ty_set_threads(threads)) && succeeded(ty_read(x, thirds, THIRDS * sizeof *thirds, TY_F32));
    ty_scope_close(scope);
    return ok;
}

static bool round_down_once_workers_run(void) {
    static float alone[THIRDS], together[THIRDS];
    bool same = divide_on(7, together) && fesetround(FE_DOWNWARD) == 0 && divide_on(1, alone);
    for (int i = 0; same && i < 20; i++) {
        same = divide_on(7, together);
        for (int k = 0; k < THIRDS; k++) same &= alone[k] == together[k];
    }
    return same;
}

UNIT_TEST(workers_round_as_their_caller_does) { expect_passes(round_down_once_workers_run); }

static bool leave_signals_alone(void) {
    struct sigaction before[SIGSYS + 1] = {0}, after;
    for (int i = 1; i <= SIGSYS; i++) sigaction(i, NULL, &before[i]);
    bool ok = turn_off_the_disk_cache() && computes_rightly(0);
    for (int i = 1; i <= SIGSYS; i++) ok &= sigaction(i, NULL, &after) == 0 && after.sa_handler == before[i].sa_handler;
    return ok;
}

UNIT_TEST(no_signal_handler_is_installed) { expect_passes(leave_signals_alone); }
