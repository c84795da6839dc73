/* A generator's seed and counter are tensors of rank 0 on no backend. So outside a trace they are numbers on the host,
 * and a compiled function reads them and moves the counter at each call. */
#include "frontend/nn/generator.h"

#include "frontend/nn/module.h"
#include "frontend/tensor/handle.h"
#include "frontend/tensor/transform_frame.h"
#include "frontend/tensor/write.h"

#include <pthread.h>
#include <tarry/tensor.h>

struct ty_generator {
    ty_module *state;
    ty_tensor *seed, *counter;
};

static node *word(uint64_t bits) { return node_scalar(bits, &TY_SCALAR, TY_I64); }

static ty_generator *generator_create(uint64_t seed) {
    ty_generator *g = memory_zeroed(1, sizeof *g);
    if (!g) return NULL;
    g->state = ty_module_new();
    g->seed = handle_hold(module_add_state(g->state, "seed", word(seed)));
    g->counter = handle_hold(module_add_state(g->state, "counter", word(0)));
    if (g->seed && g->counter) return g;
    ty_generator_free(g);
    return NULL;
}

ty_generator *ty_generator_new(uint64_t seed) {
    call c = call_begin("generator_new");
    ty_generator *g = generator_create(seed);
    call_end(&c, g ? TY_OK : error_status());
    return g;
}

void ty_generator_free(ty_generator *generator) {
    if (!generator) return;
    handle_let_go(generator->seed);
    handle_let_go(generator->counter);
    ty_module_free(generator->state);
    memory_free(generator);
}

static pthread_key_t default_key;
static bool has_default_key;

static void free_default(void *generator) { ty_generator_free(generator); }

static void create_default_key(void) { has_default_key = pthread_key_create(&default_key, free_default) == 0; }

static ty_generator *or_default(ty_generator *g) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (g) return g;
    pthread_once(&once, create_default_key);
    if (has_default_key) g = pthread_getspecific(default_key);
    if (g) return g;
    g = generator_create(0);
    if (!g || (has_default_key && pthread_setspecific(default_key, g) == 0)) return g;
    ty_generator_free(g);
    return error_null(TY_ERROR_MEMORY, "the system has no room for the thread's default generator");
}

static ty_status restart(const char *name, ty_generator *generator, uint64_t seed) {
    call c = call_begin(name);
    ty_generator *g = or_default(generator);
    node *values[] = {word(seed), word(0)};
    if (!g || !values[0] || !values[1]) return call_end(&c, error_status());
    return call_end(&c, tensor_commit(&c, (ty_tensor *[]){g->seed, g->counter}, values, COUNT_OF(values), false));
}

ty_status ty_generator_manual_seed(ty_generator *generator, uint64_t seed) {
    return restart("generator_manual_seed", generator, seed);
}

ty_status ty_manual_seed(uint64_t seed) { return restart("manual_seed", NULL, seed); }

ty_module *ty_generator_state(ty_generator *generator) {
    call c = call_begin("generator_state");
    ty_generator *g = or_default(generator);
    return module_result(&c, g ? g->state : NULL, true);
}

draw draw_begin(call *c, ty_generator *generator) {
    draw d = {.generator = or_default(generator)};
    if (d.generator)
        d.stream =
            (random_stream){transform_seed(call_input(c, d.generator->seed)), call_input(c, d.generator->counter)};
    return d;
}

static node *move_on(const call *c, const draw *d, node *result) {
    if (!result || c->failed) return NULL;
    if (transform_innermost() && d->stream.counter == tensor_value(d->generator->counter)) return result;
    if (!transform_allows_draw()) return NULL;
    layout whole = tensor_layout(d->generator->counter);
    return tensor_write(d->generator->counter, &whole, d->stream.counter) == TY_OK ? result : NULL;
}

ty_tensor *draw_result(call *c, const draw *d, node *result) {
    earlier_value counter = write_remember(d->generator ? d->generator->counter : NULL);
    ty_tensor *t = call_result(c, move_on(c, d, result));
    write_settle(counter, t->status == TY_OK);
    return t;
}

ty_status draw_results(call *c, const draw *d, node *const *results, ty_tensor **out, size_t count) {
    if (!d->generator || !out) return call_results(c, results, out, count);
    earlier_value counter = write_remember(d->generator->counter);
    ty_status status = call_results(c, move_on(c, d, results[0]) ? results : NULL, out, count);
    write_settle(counter, status == TY_OK);
    return status;
}

ty_status draw_into(call *c, const draw *d, ty_tensor *x, node *values) {
    if (!values || c->failed) return call_end(c, error_status());
    layout view = tensor_layout(x);
    earlier_value counter = write_remember(d->generator->counter);
    bool written = move_on(c, d, values) && tensor_write(x, &view, values) == TY_OK;
    write_settle(counter, written);
    return call_end(c, written ? TY_OK : error_status());
}
