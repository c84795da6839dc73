#include "lazy/transforms/batch.h"

#include "base/table.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/ops/reduce.h"
#include "lazy/rewrite.h"
#include "lazy/transforms/batch_control.h"
#include "lazy/transforms/batch_rules.h"
#include "lazy/transforms/control_gradient.h"
#include "lazy/verify.h"

/* The attachment of a sample, whose node is its rows; and of a batched composite, whose node is that of one sample. */
typedef struct origin {
    attachment attachment;
    batch batch;
    node *node;
    composite kind;
} origin;

static void destroy_origin(attachment *a) {
    node_release(((origin *)a)->node);
    memory_free(a);
}

static origin *origin_new(const batch *b, node *n) {
    origin *o = n ? memory_allocate(sizeof *o) : NULL;
    if (o) *o = (origin){{1, destroy_origin}, *b, node_retain(n), {0}};
    return o;
}

batch batch_new(sym size) {
    static _Atomic uint64_t last_id;
    return (batch){++last_id, size};
}

node *batch_sample(const batch *b, node *rows) {
    node *sample = rows ? control_parameter(rows, true, rows->requires_grad && node_grad_mode()) : NULL;
    origin *o = sample ? origin_new(b, rows) : NULL;
    if (!o) return NULL;
    sample->attachment = &o->attachment;
    return sample;
}

/* The rows behind one of this batch's samples, and any other node as it is. */
static node *rows_of(const batch *b, node *n) {
    const origin *o = batch_is_sample(n) ? (const origin *)n->attachment : NULL;
    return o && o->batch.id == b->id ? o->node : n;
}

static bool run(const batch_pass *p, node *const *roots, size_t count, node **results);

/* The gradient at a value that the samples share. The sum joins one beneath it, so a contraction stays one. */
static node *sum_over_batch(node *rows, const node *shared) {
    layout view;
    node *sum = node_unview(rows, &view);
    if (sum && sum->op == OP_SUM && layout_is_whole(&view, sum->count) && sum->rank > 0 && sum->source_count > 0 &&
        sum->extents[0] == rows->extents[0])
        return move_reshape_as(node_reduce(OP_SUM, sum->sources[0], sum->attributes.axes | 1), shared);
    return move_reshape_as(node_reduce(OP_SUM, rows, 1), shared);
}

/* The rule of a batched composite is that of one sample, batched in its turn. So attention's gradient is still
 * attention's. `known` and `images` have room for the sources. */
static bool batch_gradients(node *self, node *gradient, const bool *wanted, node **gradients, node **known,
                            node **images) {
    const origin *o = (const origin *)self->attachment;
    size_t count = (size_t)self->source_count;
    for (size_t i = 0; i < count; i++) {
        known[i] = i ? o->node->sources[i] : o->node;
        images[i] = i ? self->sources[i] : self;
    }
    node *arriving = batch_sample(&o->batch, gradient);
    if (!arriving || !o->node->composite->gradient(o->node, arriving, wanted, gradients)) return false;
    /* One run for all, so that they go on sharing their work. */
    node **found = images + count;
    for (size_t i = 1; i < count; i++) found[i] = wanted[i - 1] && gradients[i - 1] ? gradients[i - 1] : arriving;
    if (!run(&(batch_pass){o->batch, known, images, count, NULL, run}, found + 1, count - 1, found + 1)) return false;
    for (size_t i = 1; i < count; i++) {
        if (!wanted[i - 1] || !gradients[i - 1]) continue;
        node *rows = batch_spread(found[i], gradients[i - 1], o->batch.size);
        gradients[i - 1] = is_batched(images[i], known[i]) ? rows : sum_over_batch(rows, images[i]);
        if (!gradients[i - 1]) return false;
    }
    return true;
}

static bool batched_gradient(node *self, node *gradient, const bool *wanted, node **gradients) {
    size_t count = (size_t)self->source_count;
    node **room = (node **)memory_zeroed(3 * count, sizeof(node *));
    bool ok = room && batch_gradients(self, gradient, wanted, gradients, room, room + count);
    memory_free((void *)room);
    return ok;
}

/* The composite on placeholders. Its rule then cannot look through a view at nodes whose images are long forgotten. */
static node *isolated(node *n, size_t count) {
    node **sources = (node **)memory_zeroed(count, sizeof(node *));
    for (size_t i = 0; sources && i < count; i++) {
        node *x = n->sources[i];
        sources[i] = node_is_uniform(x) ? x : control_parameter(x, false, x->requires_grad);
        if (sources[i] && sources[i] != x) sources[i]->weak = x->weak;
    }
    node *made = sources ? node_rebuild(n, sources, count) : NULL;
    memory_free((void *)sources);
    return made;
}

static node *composite_rule(const batch *b, node *n, node *const *images, size_t count) {
    node *value = batch_spread(images[0], n, b->size);
    if (!node_grad_mode()) return value;
    if (control_is_refusal(n)) return node_rebuild(n, (node *[]){value, batch_spread(images[1], n, b->size)}, 2);
    origin *o = origin_new(b, isolated(n, count));
    if (!o) return NULL;
    o->kind = (composite){n->composite->name, batched_gradient, n->composite->reads};
    node *made = node_composite(&o->kind, value, images + 1, count - 1, NULL, 0, &o->attachment);
    attachment_release(&o->attachment);
    return made;
}

/* A sample that has not come this way has an index that is in range. */
static node *masked_check(const batch_pass *p, node *n, node *index) {
    node *low = literal_size(index, n->attributes.check.low);
    index = is_batched(index, n)
                ? batch_select(p->active, index, low)
                : node_ternary(OP_WHERE, move_expand_as(reduce_any(p->active, 1, false), index), index, low);
    return node_rebuild(n, &index, 1);
}

static node *image_of(const batch_pass *p, node *n, node *const *images, size_t count) {
    if (n->op == OP_CHECK && p->active) return masked_check(p, n, images[0]);
    if (n->op == OP_RESULT && images[0]->op == OP_TOGETHER) return images[0]->sources[n->attributes.number];
    bool varies = n->op == OP_CONTROL && p->active;
    for (size_t i = 0; i < count; i++) varies |= is_batched(images[i], n->sources[i]);
    if (!varies || n->op == OP_RESULT) return rewrite_default(n, images, count);
    if (n->op == OP_CONTROL) return batch_control(p, n, images);
    if (n->op == OP_COMPOSITE) return composite_rule(&p->batch, n, images, count);
    return batch_rule_apply(n, images, count, p->batch.size);
}

typedef struct rewriting {
    const batch_pass *pass;
    table known; /* to a position among the pass's */
} rewriting;

/* A loop on the host holds each step's values as new samples, and their history beside them. */
static bool is_held_sample(const node *n) {
    return !node_grad_mode() && control_is_refusal(n) && batch_is_sample(n->sources[0]);
}

static bool is_boundary(const node *n, void *context) {
    const rewriting *r = context;
    return !n->traced || is_held_sample(n) || table_find(&r->known, (const void *)&n, sizeof(node *));
}

/* An image has a gradient only where its node had. */
static node *rule(node *n, node *const *images, size_t count, void *context) {
    const rewriting *r = context;
    const int64_t *known = table_find(&r->known, (const void *)&n, sizeof(node *));
    if (known) return r->pass->images[*known];
    if (!n->traced) return n;
    bool grad_mode = node_grad_mode();
    node *image = count ? NULL : rows_of(&r->pass->batch, is_held_sample(n) ? n->sources[0] : n);
    node_set_grad_mode(grad_mode && n->requires_grad);
    if (count) image = image_of(r->pass, n, images, count);
    if (image && image->requires_grad && !n->requires_grad && n->op != OP_CONTROL)
        image = node_marker(OP_DETACH, image);
    node_set_grad_mode(grad_mode);
    return image;
}

/* The recursion, through batch_control, is as deep as the bodies. */
static bool run(const batch_pass *p, node *const *roots, size_t count, node **results) {
    rewriting r = {.pass = p};
    bool ok = true;
    for (size_t i = 0; ok && i < p->known_count; i++)
        ok = table_insert(&r.known, (const void *)&p->known[i], sizeof(node *), (int64_t)i) != NULL;
    ok = ok && rewrite_graph(&(rewrite){rule, is_boundary, &r}, roots, count, results);
    table_free(&r.known);
    return ok;
}

bool batch_build(const batch *b, node *const *roots, size_t count, node **results) {
    bool differentiable = false;
    for (size_t i = 0; i < count; i++) differentiable |= roots[i] && roots[i]->requires_grad;
    node **images = (node **)memory_zeroed(count + 1, sizeof(node *));
    bool grad_mode = node_set_grad_mode(node_grad_mode() && differentiable);
    bool ok = images && run(&(batch_pass){.batch = *b, .run = run}, roots, count, images);
    for (size_t i = 0; ok && i < count; i++) {
        results[i] = batch_spread(images[i], roots[i], b->size);
        ok = results[i] != NULL;
    }
    node_set_grad_mode(grad_mode);
    memory_free((void *)images);
    return ok && node_verify_graph(results, count, "vmap");
}
