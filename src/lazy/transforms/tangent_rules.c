/* No derivative is written twice. An op that is linear applies to tangents as it is; the Jacobian of an elementwise op
 * is diagonal, so its VJP is its JVP; and the VJP of any other is a linear map, whose transpose autograd finds. So
 * every op that has a gradient has a tangent, and the two modes agree even where the derivative does not exist. */
#include "lazy/transforms/tangent_rules.h"

#include "lazy/ops/literal.h"
#include "lazy/rebuild.h"
#include "lazy/transforms/control_gradient.h"
#include "lazy/transforms/gradient_rules.h"

/* Arrays are by source, and in `arena`. */
typedef struct step {
    arena arena;
    node *self;
    size_t count;
    node *const *tangents;
    gradient_sum *sums, **wanted;
} step;

/* The tangent of a contraction, sum(da b + a db), is two contractions only if it is written as two sums; and each of
 * those is as transient as the first. */
static bool distributes(const node *self, const node *t) {
    if ((self->op != OP_SUM && self->op != OP_TRANSIENT) || t->op != OP_ADD || t->source_count == 0) return false;
    op term = self->op == OP_SUM ? OP_MUL : OP_SUM;
    return t->sources[0]->op == term && t->sources[1]->op == term;
}

/* Indices stay as they are. */
static node *linear_rule(step *s) {
    if (distributes(s->self, s->tangents[0])) {
        node *const *terms = s->tangents[0]->sources;
        return node_binary(OP_ADD, node_rebuild(s->self, terms, 1), node_rebuild(s->self, terms + 1, 1));
    }
    node **sources = ARENA_NEW(&s->arena, node *, s->count);
    for (size_t i = 0; sources && i < s->count; i++) {
        node *x = s->self->sources[i];
        sources[i] = s->tangents[i] ? s->tangents[i] : dtype_is_float(x->dtype) ? literal_const(x, 0) : x;
    }
    return sources ? node_rebuild(s->self, sources, s->count) : NULL;
}

static bool diagonal_rule(const step *s, node **tangent) {
    for (size_t i = 0; i < s->count; i++) {
        s->wanted[i] = s->tangents[i] ? s->sums : NULL;
        if (s->tangents[i] && !gradient_rule_apply(s->self, s->tangents[i], s->wanted)) return false;
        s->wanted[i] = NULL;
    }
    *tangent = s->sums->dense;
    return true;
}

static bool is_zero(const node *n) {
    while ((n->op == OP_COPY || n->op == OP_VIEW) && n->source_count > 0) n = n->sources[0];
    return node_is_uniform(n) && n->attributes.bits == 0;
}

/* <J^T g, t> = <g, J t>, so J t is its gradient by g, at any g. */
static bool transposed_rule(step *s, const node_walk *primal, node **tangent) {
    node *self = s->self, *g = node_leaf(node_copy(literal_const(self, 0), self->backend), NULL);
    node **pulled = ARENA_NEW(&s->arena, node *, s->count), **seeds = ARENA_NEW(&s->arena, node *, s->count);
    for (size_t i = 0; i < s->count; i++) s->wanted[i] = s->tangents[i] ? &s->sums[i] : NULL;
    if (!g || s->arena.failed || !gradient_rule_apply(self, g, s->wanted)) return false;
    size_t count = 0;
    for (size_t i = 0; i < s->count; i++) {
        if (!s->sums[i].reached) continue;
        pulled[count] = gradient_sum_total(&s->sums[i], self->sources[i]);
        if (!pulled[count]) return false;
        if (!is_zero(pulled[count])) seeds[count++] = s->tangents[i];
    }
    if (!gradient_build_all(&(gradient_request){pulled, seeds, count, &g, 1, primal}, tangent)) return false;
    return *tangent || count == 0 ||
           error_false(TY_ERROR_GRADIENT,
                       "forward mode needs a gradient rule that can be differentiated itself, which "
                       "that of %s cannot",
                       self->composite ? self->composite->name : op_table[self->op].name);
}

static bool apply(step *s, const node_walk *primal, node **tangent) {
    node *self = s->self;
    if (self->op == OP_TOGETHER || (self->op == OP_COMPOSITE && self->composite->reads & SMOOTH_INSIDE)) {
        *tangent = s->tangents[0];
        return true;
    }
    if (op_is(self->op, OP_CLASS_ELEMENTWISE) && self->op != OP_CAST) return diagonal_rule(s, tangent);
    if (!op_table[self->op].linear && !control_is_refusal(self)) return transposed_rule(s, primal, tangent);
    /* A while_loop lacks only the reverse mode. */
    *tangent =
        self->op == OP_COMPOSITE ? node_rebuild(self, (node *[]){s->tangents[1], s->tangents[1]}, 2) : linear_rule(s);
    return *tangent != NULL;
}

bool tangent_rule_apply(node *self, node *const *tangents, const node_walk *primal, node **tangent) {
    step s = {.self = self, .count = (size_t)self->source_count, .tangents = tangents};
    s.sums = ARENA_NEW(&s.arena, gradient_sum, s.count);
    s.wanted = ARENA_NEW(&s.arena, gradient_sum *, s.count);
    bool ok = !s.arena.failed && apply(&s, primal, tangent);
    for (size_t i = 0; s.sums && i < s.count; i++) gradient_sum_free(&s.sums[i]);
    arena_free(&s.arena);
    return ok;
}
