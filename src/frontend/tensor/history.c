#include "frontend/tensor/history.h"

#include "runtime/evaluate.h"

static bool pass_gradient(node *self, node *gradient, const bool *wanted, node **gradients) {
    (void)self;
    (void)wanted;
    gradients[0] = gradient;
    return true;
}

static const composite unseen_write = {"unseen write", pass_gradient, READS_NOTHING};

node *history_attach(node *history, node *value) {
    bool grad_mode = node_set_grad_mode(true);
    node *result = node_composite(&unseen_write, value, &history, 1, NULL, 0, NULL);
    node_set_grad_mode(grad_mode);
    return result;
}

node *history_of(node *n) {
    while (n->requires_grad && n->composite == &unseen_write) n = n->sources[1];
    return n;
}

node *history_keep(const cell *c, node *value) {
    if (c->leaf) return node_leaf(value, &c->leaf->attachment);
    bool has_history = c->node->requires_grad && !(c->node->hints & HINT_DETACHED);
    return value && has_history ? history_attach(c->node, value) : value;
}
