/* Collectives and data parallelism, on every rank of an MPI job. */
#include "support.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <tarry/mpi.h>

enum { BATCH = 12, FEATURES = 10, CLASSES = 4, STEPS = 20 };

static ty_group *world;
static int rank, size;

static void leave_world(void) {
    ty_group_free(world);
    MPI_Finalize();
}

/* A small max_count sends even these tests' tensors in pieces. */
static int join_world(void **state) {
    if (!world) {
        int level;
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
        ty_mpi_options options = ty_mpi_defaults();
        options.max_count = 100;
        world = ty_mpi_group_new(MPI_COMM_WORLD, &options);
        rank = ty_group_rank(world);
        size = ty_group_size(world);
        if (!world || atexit(leave_world) != 0) return -1;
    }
    return support_setup(state);
}

#define RANK_TEST(name) TEST_WITH(name, join_world, support_teardown)

RANK_TEST(ranks_on_one_host_share_its_cpus) {
    if (getenv("TARRY_THREADS")) skip();
    int threads = ty_get_threads();
    expect_ok(ty_set_threads(0));
    assert_int_equal(threads, ty_get_threads() >= size ? ty_get_threads() / size : 1);
}

RANK_TEST(every_dtype_is_reduced_broadcast_and_gathered) {
    for (ty_dtype dtype = TY_I8; dtype <= TY_F64; dtype++) {
        ty_tensor *own = ty_full(TY_DIMS(3, 70), rank + 1, dtype);
        expect_same(ty_all_reduce(own, TY_REDUCE_OP_SUM, world), ty_full_like(own, size == 2 ? 3 : 6));
        expect_same(ty_all_reduce(own, TY_REDUCE_OP_MAX, world), ty_full_like(own, size));
        expect_same(ty_broadcast(own, 1, world), ty_full_like(own, 2));
        expect_same(ty_select(ty_all_gather(own, world), 0, size - 1), ty_full_like(own, size));
        expect_same(own, ty_full_like(own, rank + 1));
    }
    expect_values(ty_all_reduce(BOOLS(rank == 0, 1, 0), TY_REDUCE_OP_PRODUCT, world), 0, 1, 0);
    expect_values(ty_all_reduce(VECTOR(TY_F16, 60000), TY_REDUCE_OP_AVG, world), 60000);
    expect_same(ty_all_gather(ty_int(rank), world), ty_arange(0, size, 1, TY_I64));
    expect_shape(ty_all_gather(ty_zeros(TY_DIMS(0), TY_F32), world), TY_DIMS(size, 0));
}

/* 67 elements, so that both Open MPI's vector loop and its scalar one get some. */
static ty_tensor *reduced(double own, ty_dtype dtype, ty_reduce_op op) {
    return ty_all_reduce(ty_full(TY_DIMS(67), own, dtype), op, world);
}

static void expect_all(ty_tensor *t, double value) { expect_same(t, ty_full_like(t, value)); }

RANK_TEST(a_nan_on_any_rank_is_the_minimum_and_the_maximum) {
    for (ty_dtype dtype = TY_F16; dtype <= TY_F64; dtype++) {
        for (ty_reduce_op op = TY_REDUCE_OP_MIN; op <= TY_REDUCE_OP_MAX; op++) {
            double winner = op == TY_REDUCE_OP_MAX ? INFINITY : -INFINITY;
            for (int culprit = 0; culprit < size; culprit++) {
                expect_all(reduced(rank == culprit ? NAN : winner, dtype, op), NAN);
                expect_all(reduced(rank == culprit ? -NAN : 1, dtype, op), NAN);
                expect_all(reduced(rank == culprit ? winner : 1, dtype, op), winner);
            }
            expect_all(reduced(-1.5 - rank, dtype, op), op == TY_REDUCE_OP_MAX ? -1.5 : -0.5 - size);
            expect_all(reduced(rank == 1 ? -0.0 : 0.0, dtype, op), op == TY_REDUCE_OP_MAX ? 0.0 : -0.0);
        }
    }
}

RANK_TEST(small_integers_wrap_and_bools_do_not) {
    static const struct {
        ty_dtype dtype;
        double own;
    } cases[] = {{TY_U8, 200}, {TY_I8, 100}, {TY_I8, -100}, {TY_U16, 60000}, {TY_I16, 30000}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        ty_tensor *own = ty_full(TY_DIMS(67), cases[i].own, cases[i].dtype), *sum = own, *product = own;
        for (int other = 1; other < size; other++) sum = ty_add(sum, own), product = ty_mul(product, own);
        expect_same(ty_all_reduce(own, TY_REDUCE_OP_SUM, world), sum);
        expect_same(ty_all_reduce(own, TY_REDUCE_OP_PRODUCT, world), product);
    }
    expect_all(reduced(1, TY_BOOL, TY_REDUCE_OP_SUM), 1);
    expect_all(reduced(rank == 1, TY_BOOL, TY_REDUCE_OP_MIN), 0);
    expect_all(reduced(rank == 1 ? 0x1p63 : 5, TY_U64, TY_REDUCE_OP_MAX), 0x1p63);
    expect_all(reduced(rank == 1 ? 0x1p63 : 5, TY_U64, TY_REDUCE_OP_MIN), 5);
    expect_all(reduced(rank == 1 ? 0x1p31 : 5, TY_U32, TY_REDUCE_OP_MAX), 0x1p31);
}

/* These take the place of MPI's, by its profiling interface. A failed test frees its requests, as Open MPI's does. */
static bool tests_fail;
static int failed_tests, frees;

int MPI_Testall(int count, MPI_Request requests[], int *done, MPI_Status statuses[]) {
    if (!tests_fail) return PMPI_Testall(count, requests, done, statuses);
    failed_tests++;
    *done = PMPI_Waitall(count, requests, statuses) == MPI_SUCCESS;
    return MPI_ERR_TRUNCATE;
}

int MPI_Comm_free(MPI_Comm *communicator) {
    frees++;
    return PMPI_Comm_free(communicator);
}

static void *use_and_free(void *group) {
    ty_scope scope = ty_scope_open();
    bool refused = ty_check(ty_all_reduce(ty_ones(TY_DIMS(1), TY_F32), TY_REDUCE_OP_SUM, group)) == TY_ERROR_IO &&
                   strstr(ty_last_error(), "MPI_THREAD_SERIALIZED");
    ty_scope_close(scope);
    ty_group_free(group);
    return refused ? &frees : NULL;
}

RANK_TEST(no_other_thread_calls_a_funneled_mpi) {
    ty_group *group = ty_mpi_group_new(MPI_COMM_WORLD, NULL);
    pthread_t thread;
    void *refused = NULL;
    frees = 0;
    assert_int_equal(pthread_create(&thread, NULL, use_and_free, group), 0);
    pthread_join(thread, &refused);
    assert_non_null(refused);
    assert_int_equal(frees, 0);
}

RANK_TEST(a_count_may_exceed_an_int) {
    int64_t count = environment_number("TEST_ELEMENTS", 0);
    if (count == 0) skip();
    ty_group *group = ty_mpi_group_new(MPI_COMM_WORLD, NULL);
    ty_tensor *largest = ty_all_reduce(ty_full(TY_DIMS(count), rank + 2, TY_U8), TY_REDUCE_OP_MAX, group);
    expect_values(ty_amin(largest, TY_ALL, false), 3);
    expect_values(ty_select(ty_broadcast(ty_add(largest, ty_int(rank)), 1, group), 0, count - 1), 4);
    ty_group_free(group);
}

RANK_TEST(ranks_that_disagree_all_get_an_error) {
    expect_error(ty_all_reduce(ty_ones(TY_DIMS(2 + (rank == 1)), TY_F32), TY_REDUCE_OP_SUM, world), TY_ERROR_SHAPE,
                 "ranks differ", "f32 (2)", "rank 1", "f32 (3)");
    expect_error(ty_broadcast(F32(1), rank == 1 ? 9 : 0, world), rank == 1 ? TY_ERROR_INDEX : TY_ERROR_SHAPE,
                 rank == 1 ? "root 9" : "rank 1 has failed");
    expect_error(ty_backward(ty_all_reduce(ty_parameter(F32(1)), TY_REDUCE_OP_SUM, world)), TY_ERROR_GRADIENT,
                 "all_reduce");
    expect_values(ty_all_reduce(F32(1), TY_REDUCE_OP_SUM, world), size);
}

/* Only rank 0 uses the first result, but every rank must take part in it. */
static ty_status exchange_twice(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)user;
    ty_tensor *total = ty_all_reduce(in[0], TY_REDUCE_OP_SUM, world),
              *last = ty_broadcast(ty_neg(in[0]), size - 1, world);
    out[0] = rank == 0 ? ty_add(last, total) : last;
    return TY_OK;
}

RANK_TEST(collectives_run_at_each_call_of_a_compiled_function) {
    ty_function *f = ty_compile(exchange_twice, NULL, 1, 1, NULL);
    expect_ok(ty_function_dynamic(f, 0, 0, "n", 8));
    for (int n = 1; n < 4; n++) {
        ty_tensor *x = ty_full(TY_DIMS(n), n, TY_F32), *y = NULL;
        expect_ok(ty_call(f, &x, 1, &y, 1));
        expect_same(y, ty_full_like(x, rank == 0 ? n * (size - 1) : -n));
    }
    ty_function_free(f);
}

typedef struct trainer {
    ty_module *model;
    ty_optimizer *optimizer;
} trainer;

static trainer new_trainer(uint64_t seed, int64_t hidden) {
    expect_ok(ty_manual_seed(seed));
    trainer t = {ty_sequential_new(), NULL};
    ty_module_adopt(t.model, NULL, ty_linear_new(FEATURES, hidden, true));
    ty_module_adopt(t.model, NULL, ty_activation_new(ty_tanh));
    ty_module_adopt(t.model, NULL, ty_linear_new(hidden, CLASSES, true));
    ty_adam_options options = ty_adam_defaults();
    options.lr = 0.01;
    t.optimizer = ty_adam_new(t.model, &options);
    return t;
}

static void free_trainer(trainer *t) {
    ty_optimizer_free(t->optimizer);
    ty_module_free(t->model);
}

/* Two backward passes, of which only the second talks to the other ranks; then clipping and the update. */
static ty_status step(ty_tensor *const *in, ty_tensor **out, void *user) {
    (void)out;
    const trainer *t = user;
    int64_t half = ty_extent(in[0], 0) / 2;
    ty_status status = TY_OK;
    for (int part = 0; status == TY_OK && part < 2; part++) {
        if (half < BATCH / 2) status = ty_optimizer_set_averaging(t->optimizer, part == 1);
        ty_tensor *logits = ty_forward(t->model, ty_narrow(in[0], 0, part * half, half));
        if (status == TY_OK)
            status = ty_backward(ty_cross_entropy(logits, ty_narrow(in[1], 0, part * half, half), NULL));
    }
    if (status == TY_OK) status = ty_module_clip_grad_norm_(t->model, 0.5, 2, NULL);
    return status == TY_OK ? ty_optimizer_step(t->optimizer) : status;
}

static void train(trainer *t, int64_t first, int64_t count, bool compiled) {
    ty_function *f = ty_compile(step, t, 2, 0, NULL);
    for (uint64_t i = 0; i < STEPS; i++) {
        ty_tensor *x = noise(TY_DIMS(BATCH, FEATURES), TY_F32, i + 1);
        ty_tensor *labels = ty_argmax(ty_narrow(x, 1, 0, CLASSES), TY_DIMS(1), false, TY_I64);
        ty_tensor *in[] = {ty_narrow(x, 0, first, count), ty_narrow(labels, 0, first, count)};
        expect_ok(compiled ? ty_call(f, in, 2, NULL, 0) : step(in, NULL, t));
    }
    ty_function_free(f);
}

static void expect_training_as_in_one_process(bool compiled) {
    trainer alone = new_trainer(1, 30), together = new_trainer(1 + (uint64_t)rank, 30);
    ty_distribute_options options = ty_distribute_defaults();
    options.bucket_bytes = 500;
    expect_ok(ty_optimizer_distribute(together.optimizer, world, &options));
    train(&alone, 0, BATCH, false);
    train(&together, rank * BATCH / size, BATCH / size, compiled);
    for (const char *const *name = (const char *[]){"0.weight", "0.bias", "2.weight", "2.bias", NULL}; *name; name++) {
        ty_tensor *weights = ty_module_tensor(together.model, *name);
        expect_close(weights, ty_module_tensor(alone.model, *name), 1e-5);
        expect_same(weights, ty_broadcast(weights, 0, world));
    }
    free_trainer(&alone);
    free_trainer(&together);
}

RANK_TEST(ranks_train_as_one_process_does) { expect_training_as_in_one_process(false); }
RANK_TEST(ranks_train_as_one_process_does_in_a_compiled_step) { expect_training_as_in_one_process(true); }

RANK_TEST(a_parameter_that_a_rank_does_not_reach_counts_as_zeros) {
    trainer t = new_trainer(1, 2);
    expect_ok(ty_optimizer_distribute(t.optimizer, world, NULL));
    ty_tensor *first = ty_module_tensor(t.model, "0.bias"), *second = ty_module_tensor(t.model, "2.bias");
    expect_ok(ty_backward(ty_sum(ty_mul(rank == 0 ? first : second, ty_float(size)), TY_ALL, false)));
    if (rank == 0) expect_values(ty_grad(first), 1, 1);
    expect_values(ty_all_reduce(F32(1), TY_REDUCE_OP_SUM, world), size);
    expect_same(ty_grad(second), ty_full_like(second, size - 1));
    free_trainer(&t);
}

RANK_TEST(an_error_that_is_found_between_kernels_fails_the_step) {
    trainer t = new_trainer(1, 30);
    ty_group *group = ty_mpi_group_new(MPI_COMM_WORLD, NULL);
    expect_ok(ty_optimizer_distribute(t.optimizer, group, &(ty_distribute_options){1, 1}));
    ty_tensor *y = ty_forward(t.model, noise(TY_DIMS(BATCH, FEATURES), TY_F32, 1));
    expect_ok(ty_backward(ty_sum(ty_square(y), TY_ALL, false)));
    tests_fail = true;
    ty_status status = ty_optimizer_step(t.optimizer);
    tests_fail = false;
    free_trainer(&t);
    ty_group_free(group);
    /* A GPU's collective starts when it is waited for, so none need be under way between kernels. */
    if (failed_tests == 0) require_host_memory();
    expect_error(status, TY_ERROR_IO, "a collective failed", "MPI_ERR_TRUNCATE");
}

RANK_TEST(ranks_whose_models_differ_all_get_an_error) {
    trainer t = new_trainer(1, rank == size - 1 ? 31 : 30);
    expect_error(ty_optimizer_distribute(t.optimizer, world, NULL), TY_ERROR_SHAPE, "models differ", "(30, 10)",
                 "(31, 10)");
    ty_tensor *extra = ty_parameter(F32(1));
    if (rank == 1) expect_ok(ty_adam_add_group(t.optimizer, &extra, 1, NULL));
    expect_error(ty_optimizer_distribute(t.optimizer, world, NULL), TY_ERROR_SHAPE, "models differ", "4 parameters",
                 "has 5");
    free_trainer(&t);
}
