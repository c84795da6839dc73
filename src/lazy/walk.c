#include "lazy/walk.h"

/* In place of a position, for a node whose sources are being listed. */
enum { UNSEEN = -2, ON_STACK = -1 };

typedef struct walk_frame {
    walk_entry entry;
    int32_t next_source;
} walk_frame;

typedef LIST(walk_frame) frame_stack;

static int64_t *position_of(const node_walk *w, const node *n) {
    return table_find(&w->positions, (const void *)&n, sizeof(node *));
}

const int64_t *node_walk_find(const node_walk *w, const node *n) { return position_of(w, n); }
size_t node_walk_position(const node_walk *w, const node *n) { return (size_t)*position_of(w, n); }

static bool enter(node_walk *w, frame_stack *stack, node *n) {
    int64_t *position = table_insert(&w->positions, (const void *)&n, sizeof(node *), UNSEEN);
    if (!position) return false;
    if (*position == ON_STACK) return error_false(TY_ERROR_INTERNAL, "the nodes form a cycle");
    if (*position != UNSEEN) return true;
    *position = ON_STACK;
    bool stops = w->is_boundary ? w->is_boundary(n, w->context) : !node_is_pending(n);
    int32_t source_count = w->follows_replacements && n->replacement ? 1 : n->source_count;
    return LIST_PUSH(stack, (walk_frame){{n, stops ? 0 : source_count}, 0});
}

bool node_walk_add(node_walk *w, node *const *roots, size_t count) {
    frame_stack stack = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = !roots[i] || enter(w, &stack, roots[i]);
        while (ok && stack.count) {
            walk_frame *top = &stack.at[stack.count - 1];
            if (top->next_source < top->entry.source_count) {
                const node *n = top->entry.node;
                int source = top->next_source++;
                if (!w->follows || w->follows(n, source)) ok = enter(w, &stack, node_walk_source(n, source));
                continue;
            }
            *position_of(w, top->entry.node) = (int64_t)w->entries.count;
            ok = LIST_PUSH(&w->entries, top->entry);
            stack.count--;
        }
    }
    LIST_FREE(&stack);
    return ok;
}

void node_walk_free(node_walk *w) {
    LIST_FREE(&w->entries);
    table_free(&w->positions);
}
