#include "frontend/tensor/trace.h"

#include "frontend/tensor/overlap.h"
#include "frontend/tensor/replicas.h"
#include "lazy/interval.h"
#include "schedule/checks.h"

#include <string.h>
#include <tarry/function.h>

enum { MIN_LENGTH_BOUND = 1024, MAX_SIZE_DEPTH = 12 };

static _Thread_local trace *current;
atomic_int trace_open_count;

static bool add_once(arena *a, guard_list *list, graph_guard added) {
    for (size_t i = 0; i < list->count; i++)
        if (list->at[i].low == added.low && list->at[i].high == added.high) return true;
    return LIST_PUSH_IN(a, list, added);
}

/* Where late sizes and guards go: to the innermost body of a branch or a loop, which may not run, or to the trace. */
typedef struct size_lists {
    arena *arena;
    late_size_list *late_sizes;
    guard_list *guards;
} size_lists;

static size_lists current_lists(void) {
    control_body *b = control_open_body();
    return b ? (size_lists){b->arena, &b->late_sizes, &b->guards}
             : (size_lists){&current->arena, &current->late_sizes, &current->guards};
}

bool trace_add_guard(sym low, sym high, const char *op_name, const char *what) {
    size_lists l = current_lists();
    return add_once(l.arena, l.guards, (graph_guard){low, high, (int32_t)l.late_sizes->count, op_name, what});
}

static bool record(const assumption *a) {
    bool ok = a->low != SYM_INVALID && a->high != SYM_INVALID;
    if (ok && a->kind == ASSUMPTION_GUARD)
        ok = trace_add_guard(a->low, a->high, NULL, a->what ? a->what : "a size that another must reach");
    else if (ok)
        ok = add_once(&current->arena, a->kind == ASSUMPTION_CONDITION ? &current->conditions : &current->preferences,
                      (graph_guard){.low = a->low, .high = a->high, .what = a->what});
    if (!ok) trace_note_failure();
    return ok;
}

static void blame(const guard_list *list, const char *op_name) {
    for (size_t i = 0; i < list->count; i++)
        if (!list->at[i].op_name) list->at[i].op_name = op_name;
}

void trace_blame_assumptions(const char *op_name) {
    blame(&current->conditions, op_name);
    blame(current_lists().guards, op_name);
}

static bool all_hold(const guard_list *list, const int64_t *slots) {
    for (size_t i = 0; i < list->count; i++)
        if (sym_evaluate(list->at[i].low, slots) > sym_evaluate(list->at[i].high, slots)) return false;
    return true;
}

bool trace_conditions_hold(const trace *t, const int64_t *slots) {
    return all_hold(&t->conditions, slots) && all_hold(&t->preferences, slots);
}

bool trace_name_axis(int32_t slot, const char *name, int64_t hint) {
    while (current->hints.count <= (size_t)slot)
        if (!LIST_PUSH_IN(&current->arena, &current->names, NULL) ||
            !LIST_PUSH_IN(&current->arena, &current->hints, SYM_INVALID))
            return false;
    current->names.at[slot] = name;
    current->hints.at[slot] = hint;
    current->log.hints = current->hints.at;
    current->log.hint_count = current->hints.count;
    return true;
}

void trace_print_size(text *out, const trace *t, sym size) {
    sym_print_named(out, size, t && sym_last_slot(size) < (int)t->names.count ? t->names.at : NULL);
}

void trace_begin(trace *t, int32_t reserved_slots) {
    static _Atomic uint64_t last_id;
    t->id = ++last_id;
    t->slot_count = reserved_slots;
    (void)sym_take_memory_failure();
    t->log.record = record;
    assume_use_log(&t->log);
    current = t;
    trace_open_count++;
}

void trace_end(void) {
    trace_blame_assumptions("call");
    assume_use_log(NULL);
    table_free(&current->binding_of);
    table_free(&current->held);
    current = NULL;
    trace_open_count--;
}

trace *trace_current(void) { return current; }
uint64_t trace_own_id(void) { return current ? current->id : 0; }
bool ty_is_tracing(void) { return trace_id() != 0; }

void trace_free(trace *t) {
    for (size_t i = 0; i < t->bindings.count; i++) {
        node_release(t->bindings.at[i].placeholder);
        node_release(t->bindings.at[i].initial_value);
        cell_release(t->bindings.at[i].shadow);
    }
    for (size_t i = 0; i < t->origins.count; i++) cell_release(t->origins.at[i].captured);
    for (size_t i = 0; i < t->handles.count; i++) handle_let_go(t->handles.at[i]);
    for (size_t i = 0; i < t->assignments.count; i++) node_release(t->assignments.at[i].value);
    for (size_t i = 0; i < t->modes.count; i++) mode_release(t->modes.at[i].mode);
    for (size_t i = 0; i < t->late_sizes.count; i++) node_release(t->late_sizes.at[i].value);
    for (size_t i = 0; i < t->groups.count; i++) {
        node_release(t->groups.at[i].latest);
        ty_group_free(t->groups.at[i].group);
    }
    arena_free(&t->arena);
    *t = (trace){0};
}

void trace_note_failure(void) {
    if (!current || current->failed) return;
    current->failed = true;
    if (sym_take_memory_failure()) error_set(TY_ERROR_MEMORY, "out of memory for a dynamic size");
    error failure = *error_current();
    current->failure = arena_copy(&current->arena, &failure, 1, sizeof failure);
    *error_current() = failure;
}

void trace_explain_failure(void) {
    if (current && current->failure && strstr(error_current()->message, current->failure->message))
        *current->failure = *error_current();
}

/* A growable's length and capacity both become symbols, so the trace still holds after a reallocation. The length's
 * bound sizes the plan's memory; a call past it traces again. */
static bool bind_growth(binding *b, const growth *real, const sym *length, ty_dims *shape) {
    int64_t bound = 2 * real->capacity > MIN_LENGTH_BOUND ? 2 * real->capacity : MIN_LENGTH_BOUND;
    b->row_elements = real->row_elements;
    b->length = length ? *length : sym_symbol(current->slot_count++, 0, bound);
    b->capacity = sym_symbol(current->slot_count++, 0, SYM_LIMIT / 16 / (real->row_elements + 1));
    shape->at[0] = sym_mul(b->capacity, real->row_elements);
    return b->length != SYM_INVALID && (length || trace_name_axis(sym_last_slot(b->length), NULL, real->length));
}

static bool make_shadow(binding *b, const cell *real) {
    b->shadow = cell_new(b->requires_grad && !b->leaf ? node_leaf(b->placeholder, NULL) : b->placeholder);
    if (!b->shadow) return false;
    b->shadow->trace = current->id;
    b->shadow->binding = (int32_t)(b - current->bindings.at);
    b->shadow->replicas = real->replicas;
    b->shadow->growable = b->growable;
    b->shadow->growth = (growth){b->length, real->growth.capacity, b->row_elements, 0};
    if (b->leaf && !cell_become_leaf(b->shadow)) return false;
    if (b->leaf) b->shadow->leaf->serial = real->leaf->serial;
    b->initial_value = node_retain(b->shadow->node);
    return true;
}

/* The shadows of cells that lie in one storage do so too. A new one takes on what was written to the others. */
static bool share_storage(const binding *b) {
    const binding *first = current->bindings.at;
    while (first->range.storage != b->range.storage) first++;
    if (!overlap_join(b->shadow, b->range, first == b ? NULL : first->shadow)) return false;
    for (const binding *other = first; other < b; other++) {
        if (!overlap_exists(other->range, b->range) || body_outer_value(other->shadow) == other->initial_value)
            continue;
        if (other->shadow->frame &&
            body_forbids("be the first to use a tensor whose memory was written under another name"))
            return false;
        node *followed = overlap_follow(b->shadow, other->shadow);
        if (!followed) return false;
        node_release(cell_exchange(b->shadow, followed));
    }
    return true;
}

static bool add_binding(const cell *real, const ty_dims *symbolic_shape, const sym *length) {
    const node *value = real->node;
    ty_dims shape = symbolic_shape ? *symbolic_shape : node_shape(value);
    binding b = {.leaf = real->leaf != NULL, .requires_grad = value->requires_grad, .growable = real->growable};
    b.replicas = real->replicas ? real->replicas->id : 0;
    b.range = overlap_range(real);
    b.value_slot = value->backend == TY_BACKEND_ANY ? current->slot_count++ : -1;
    if (real->growable && !bind_growth(&b, &real->growth, length, &shape)) return false;
    b.placeholder = node_input((int)current->bindings.count, &shape, value->dtype, value->backend);
    if (!b.placeholder || !LIST_PUSH_IN(&current->arena, &current->bindings, b)) return false;
    node_retain(b.placeholder)->weak = value->weak;
    binding *added = &current->bindings.at[current->bindings.count - 1];
    if (make_shadow(added, real) && (!b.range.storage || share_storage(added))) return true;
    added->range.storage = 0;
    return false;
}

/* Gives the shadow of a cell, making it at the first use. A failure fails the trace, as some callers cannot report it.
 */
static cell *bind(cell *real, origin from, const ty_dims *shape, const sym *length) {
    size_t mark = node_pool_mark();
    int64_t *known = table_insert(&current->binding_of, (const void *)&real, sizeof(cell *), -1);
    if (known && *known < 0 && add_binding(real, shape, length)) *known = (int64_t)current->bindings.count - 1;
    node_pool_drain(mark);
    from.binding = known ? (int32_t)*known : -1;
    if (from.binding < 0 || !LIST_PUSH_IN(&current->arena, &current->origins, from)) {
        trace_note_failure();
        return NULL;
    }
    cell_retain(from.captured);
    current->bindings.at[from.binding].real = real;
    return current->bindings.at[from.binding].shadow;
}

cell *trace_input(cell *real, int32_t number, const ty_dims *shape, const sym *length) {
    return bind(real, (origin){.kind = ORIGIN_INPUT, .number = number}, shape, length);
}

static cell *find_shadow(cell *c) {
    if (c->trace == current->id) return c;
    const int64_t *known = table_find(&current->captured, (const void *)&c, sizeof(cell *));
    if (known) return current->bindings.at[*known].shadow;
    cell *shadow = bind(c, (origin){.kind = ORIGIN_CAPTURED, .captured = c}, NULL, NULL);
    return shadow && table_insert(&current->captured, (const void *)&c, sizeof(cell *), shadow->binding) ? shadow
                                                                                                         : NULL;
}

cell *trace_shadow(cell *c) {
    cell *shadow = body_lift(find_shadow(c));
    if (!shadow) trace_note_failure();
    return shadow;
}

void trace_adopt(cell *c) {
    c->trace = current->id;
    c->frame = body_id();
    if (LIST_PUSH_IN(&current->arena, &current->made, c))
        cell_retain(c);
    else
        trace_note_failure();
}

bool trace_hold(const ty_tensor *t) {
    if (t->cell->trace == current->id || table_find(&current->held, (const void *)&t, sizeof(ty_tensor *))) return true;
    if (table_insert(&current->held, (const void *)&t, sizeof(ty_tensor *), 0) &&
        LIST_PUSH_IN(&current->arena, &current->handles, (ty_tensor *)t))
        return handle_hold((ty_tensor *)t);
    trace_note_failure();
    return false;
}

bool trace_gradient(cell *c, cell **gradient) {
    if (current && body_forbids(TRACE_LEAF_GRADIENTS)) return false;
    if (current && c->trace == current->id && c->binding >= 0 &&
        current->bindings.at[c->binding].gradient == GRADIENT_UNSEEN) {
        cell *real = current->bindings.at[c->binding].real->gradient;
        c->gradient =
            real ? cell_retain(bind(real, (origin){.kind = ORIGIN_GRADIENT, .number = c->binding}, NULL, NULL)) : NULL;
        if (real && !c->gradient) return false;
        current->bindings.at[c->binding].gradient = real ? GRADIENT_PRESENT : GRADIENT_ABSENT;
        current->bindings.at[c->binding].initial_gradient = c->gradient;
    }
    *gradient = c->gradient;
    return true;
}

void trace_set_gradient(cell *c, cell *gradient) {
    binding *b = current && c->trace == current->id && c->binding >= 0 ? &current->bindings.at[c->binding] : NULL;
    if (b) b->gradient_discarded |= c->gradient == b->initial_gradient;
    cell_release(c->gradient);
    c->gradient = gradient;
}

bool trace_reserve(cell *shadow, sym rows) {
    binding *b = &current->bindings.at[shadow->binding];
    b->rows_needed = sym_max(b->rows_needed, rows);
    return b->rows_needed != SYM_INVALID;
}

node **trace_latest_exchange(ty_group *g) {
    if (body_forbids("have a collective")) return NULL;
    for (size_t i = 0; i < current->groups.count; i++)
        if (current->groups.at[i].group == g) return &current->groups.at[i].latest;
    if (!LIST_PUSH_IN(&current->arena, &current->groups, (group_use){g, NULL})) return NULL;
    group_retain(g);
    return &current->groups.at[current->groups.count - 1].latest;
}

static bool is_same_element(const node *a, const node *b) {
    return a == b || (a->op == OP_VIEW && b->op == OP_VIEW && a->sources[0] == b->sources[0] &&
                      a->attributes.view.offset == b->attributes.view.offset);
}

static sym size_in_slot(int32_t slot) { return sym_symbol(slot, -HOST_CHECK_SIZE_LIMIT, HOST_CHECK_SIZE_LIMIT); }

static sym read_late(node *n) {
    size_lists l = current_lists();
    for (size_t i = 0; i < l.late_sizes->count; i++)
        if (is_same_element(l.late_sizes->at[i].value, n)) return size_in_slot(l.late_sizes->at[i].slot);
    if (control_open_body() && !LIST_PUSH_IN(&current->arena, &current->inner_slots, current->slot_count))
        return SYM_INVALID;
    if (!LIST_PUSH_IN(l.arena, l.late_sizes, (late_size){n, current->slot_count})) return SYM_INVALID;
    node_retain(n);
    return size_in_slot(current->slot_count++);
}

static sym late_size_of(node *n) {
    interval bounds = interval_of(n); /* the clamp changes no value, and gives the bounds that memory is laid out by */
    sym size = read_late(n);
    if (bounds.low != INTERVAL_OPEN) size = sym_max(size, bounds.low);
    return bounds.high != INTERVAL_OPEN ? sym_min(size, bounds.high) : size;
}

/* Turns integer arithmetic on nodes into arithmetic on syms, so that n + 1 computed twice is one size. Anything else
 * becomes a late size. */
static sym size_of(node *n, int depth) {
    static sym (*const operations[OP_COUNT])(sym, sym) = {
        [OP_ADD] = sym_add, [OP_SUB] = sym_sub, [OP_MUL] = sym_mul, [OP_MIN] = sym_min, [OP_MAX] = sym_max};
    if (node_is_uniform(n)) return sym_constant(scalar_to_int(n->attributes.bits, n->dtype));
    if (n->op == OP_SIZE) return n->attributes.value;
    if (n->op == OP_INPUT && n->backend == TY_BACKEND_ANY && n->dtype == TY_I64) {
        binding *number = &current->bindings.at[n->attributes.number];
        return number->as_size = size_in_slot(number->value_slot);
    }
    if (depth == MAX_SIZE_DEPTH || node_value(n) || n->source_count == 0) return late_size_of(n);
    if (operations[n->op] && (n->dtype == TY_I64 || n->dtype == TY_I32)) {
        sym first = size_of(n->sources[0], depth + 1);
        return operations[n->op](first, size_of(n->sources[1], depth + 1));
    }
    const node *source = n->sources[0];
    bool widens = n->op == OP_CAST && dtype_is_integer(source->dtype) && (n->dtype == TY_I64 || source->weak);
    bool passes =
        widens || (n->op == OP_VIEW && source->count == 1) || (op_is(n->op, OP_CLASS_MARKER) && n->op != OP_CHECK);
    return passes ? size_of(n->sources[0], depth + 1) : late_size_of(n);
}

sym trace_size_of(node *n) { return size_of(n, 0); }

static bool is_open(const control_body *b) {
    const control_body *open = control_open_body();
    while (open && open != b) open = open->outer;
    return open == b;
}

/* Each operand of a size was tested when it was used, so the latest slot is enough. */
bool trace_has_size(sym size) {
    int32_t slot = sym_last_slot(size);
    size_t later = current->inner_slots.count;
    while (slot >= 0 && later > 0 && current->inner_slots.at[later - 1] > slot) later--;
    if (later == 0 || current->inner_slots.at[later - 1] != slot) return true;
    for (const control_body *b = control_open_body(); b; b = b->outer)
        if (control_body_sets(b, size_in_slot(slot))) return true;
    return false;
}

sym trace_extent_of(sym size, sym limit) {
    limit = size_ceiling(limit);
    if (!current || size_has_hint(size) || (sym_le(0, size) && sym_le(size, limit))) return size;
    for (size_t i = 0; i < current->bounded_sizes.count; i++)
        if (current->bounded_sizes.at[i].size == size && is_open(current->bounded_sizes.at[i].body))
            return current->bounded_sizes.at[i].extent;
    bounded_size made = {size, sym_min(sym_max(size, 0), limit), control_open_body()};
    return LIST_PUSH_IN(&current->arena, &current->bounded_sizes, made) ? made.extent : SYM_INVALID;
}

struct mode {
    atomic_long references;
    atomic_bool value;
    _Atomic uint64_t revision;
};

mode *mode_new(bool value) {
    mode *m = memory_allocate(sizeof *m);
    if (m) *m = (mode){1, value, 1};
    return m;
}

void mode_release(mode *m) {
    if (m && atomic_fetch_sub_explicit(&m->references, 1, memory_order_acq_rel) == 1) memory_free(m);
}

static mode_use *use_of(mode *m) {
    if (!current) return NULL;
    for (size_t i = 0; i < current->modes.count; i++)
        if (current->modes.at[i].mode == m) return &current->modes.at[i];
    if (!LIST_PUSH_IN(&current->arena, &current->modes, (mode_use){.mode = m})) {
        trace_note_failure();
        return NULL;
    }
    m->references++;
    return &current->modes.at[current->modes.count - 1];
}

bool mode_get(mode *m) {
    mode_use *use = use_of(m);
    if (!use) return m->value;
    if (use->written) return use->value_written;
    use->read = true;
    use->value_read = m->value;
    return use->value_read;
}

void mode_set(mode *m, bool value) {
    mode_use *use = use_of(m);
    if (use) {
        use->written = true;
        use->value_written = value;
    } else if (!current) {
        m->value = value;
    }
}

void mode_watch(mode *m) {
    mode_use *use = trace_id() ? use_of(m) : NULL;
    if (use) use->revision = m->revision;
}

/* What the body itself changes does not outdate its trace. */
void mode_touch(mode *m) {
    m->revision++;
    mode_watch(m);
}

bool trace_is_outdated(const trace *t) {
    for (size_t i = 0; i < t->modes.count; i++)
        if (t->modes.at[i].revision && t->modes.at[i].revision != t->modes.at[i].mode->revision) return true;
    return false;
}

bool trace_modes_hold(const trace *t) {
    for (size_t i = 0; i < t->modes.count; i++)
        if (t->modes.at[i].read && t->modes.at[i].mode->value != t->modes.at[i].value_read) return false;
    return !trace_is_outdated(t);
}

void trace_replay_modes(const trace *t) {
    for (size_t i = 0; i < t->modes.count; i++)
        if (t->modes.at[i].written) t->modes.at[i].mode->value = t->modes.at[i].value_written;
}
