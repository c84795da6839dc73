/* Store or recompute. A vertex that is not cut is inlined into each place that uses it, which is free when there is one
 * such place and it needs each element once. Otherwise only cheap vertices stay inline, so no work is repeated more
 * than a bounded number of times. A cut costs no memory traffic if fuse.c then joins it with its readers.
 *
 * What is stored is never larger than it has to be. A widening cast is free, like a view, so the cut falls on the
 * narrow value beneath it. A factor of a matrix product that is unpacked from smaller integers stays packed. And the
 * f32 inside of a half-precision composite, which its gradient needs again, is recomputed from the narrow input. */
#include "schedule/schedule.h"

enum {
    CHEAP_COST = 8,  /* in additions: about what a store and a load cost */
    CHEAP_LOADS = 2, /* reading more than this twice moves more bytes than storing the result */
    /* A matrix product evaluates a factor once for a hundred or more multiply-adds, which hide this much. */
    UNPACKING_COST = 48,
    RECOMPUTING_COST = 64, /* one transcendental and the arithmetic around it, as in GELU */
    LOAD_WEIGHT = 12,      /* the code for an access, in simple ops: its address, its mask and its tail */
    HAZARD_SEARCH = 64,    /* the vertices that are searched before a hazard is assumed, which keeps the pass linear */
    SHORTEST_ROW = 8,      /* that fills a vector */
    OVERSIZED = 1 << 20    /* the elements of a broadcast that even TARRY_FUSE=0 does not store */
};

/* A context is a place where a vertex is needed at one index: a cut, or an op that moves its source. In y +
 * transpose(y) y has two contexts, and inlining would compute it twice. In y + y it has one. */
enum { NO_CONTEXT = -1, MANY_CONTEXTS = -2 };
enum { MANY_READS = -2 };

#define ALMOST_ALL 0.99f

typedef struct usage {
    int32_t cost, loads; /* of computing one element from what is likely to be stored */
    double read_bytes;   /* of that, for all its elements */
    vertex_id sole_read; /* the one stored value that it reads, in step; NO_VERTEX for none, or MANY_READS */
    bool reads_integers, reads_narrow_floats;
    bool ends_reduction; /* it is a reduction's only user, so it can be stored in place of the sums */
    bool is_strided;     /* neighbouring elements are computed from memory that is far apart */
    bool oversized;      /* a large broadcast, or a product of such */
    /* How much of a reduction flows through it, if each value is split evenly among its users. That is all of it at
     * the end of x * sigmoid(x), and a part after a norm, whose statistics take the rest. */
    float reduction_share;
    vertex_id overwritten_by;

    int32_t context;
    bool repeated;          /* some element is needed more than once in that context */
    bool windowed;          /* overlapping windows read it */
    bool padded;            /* a PAD reads it */
    bool multiplied;        /* a matrix product reads it as it lies */
    bool scattered;         /* a scatter writes it, with vectors along its last axis */
    bool summed;            /* a SUM reads it */
    bool recomputed;        /* it is, or is inlined into, one of the schedule's `recomputed` vertices */
    bool other_use;         /* it is needed elsewhere than inside the factors of matrix products */
    bool outside_unpacking; /* some user is not part of the unpacking of a factor */
    vertex_id root;         /* a cut that it is inlined into */
    int32_t visited;        /* twice the cut whose readings were last sought here, plus 1 if that was out of step */
} usage;

typedef struct cutter {
    schedule *schedule;
    const vertex *vertices;
    fate *fates;
    usage *usages;
} cutter;

static bool is_computed_leaf(const vertex *v) { return op_is(v->op, OP_CLASS_LEAF) && v->op != OP_INPUT; }

/* Whether source i is needed at the vertex's own position. */
static bool keeps_position(const vertex *v, int i) {
    return op_is(v->op, OP_CLASS_ELEMENTWISE) || (v->op == OP_GATHER && i == 1);
}

static bool names_again(const vertex *v, int i) {
    return (i > 0 && v->sources[i] == v->sources[0]) || (i > 1 && v->sources[i] == v->sources[1]);
}

static bool repeats_source(const cutter *c, const vertex *v, int i) {
    if (keeps_position(v, i) || vertex_needs_own_loop(v) || (v->op == OP_PAD && i == 0)) return false;
    return vertex_broadcasts(v) || sym_high(v->count) > sym_high(c->vertices[v->sources[i]].count);
}

static bool is_broadcast(const cutter *c, const vertex *v) { return v->op == OP_VIEW && repeats_source(c, v, 0); }

static void cut(cutter *c, vertex_id id, const char *reason) {
    if (!c->fates[id].cut) c->fates[id].cut = reason;
}

static void pass_arguments(cutter *c, const graph_control *called) {
    for (size_t i = 0; called && i < called->arguments.count; i++) {
        cut(c, called->arguments.at[i], "a body reads it");
        c->fates[called->arguments.at[i]].users++;
    }
}

static void find_live(cutter *c) {
    const graph *g = c->schedule->graph;
    for (size_t i = 0; i < g->outputs.count; i++) {
        if (!g->outputs.at[i].required) continue;
        c->fates[g->outputs.at[i].vertex].required = true;
        cut(c, g->outputs.at[i].vertex, "it is an output");
    }
    for (size_t i = 0; i < g->host_checks.count; i++) cut(c, g->host_checks.at[i].vertex, "the host reads it");
    for (vertex_id id = (vertex_id)g->vertices.count - 1; id >= 0; id--) {
        const vertex *v = &c->vertices[id];
        if (op_is(v->op, OP_CLASS_EFFECT)) cut(c, id, "other processes take part");
        c->fates[id].live = c->fates[id].cut || c->fates[id].users;
        if (!c->fates[id].live) continue;
        if (v->op == OP_INPUT) c->fates[id].cut = "it is an input";
        if (v->contiguous) cut(c, id, "it was asked to be contiguous");
        if (vertex_needs_own_loop(v)) cut(c, id, "it needs a loop of its own");
        pass_arguments(c, graph_control_of(g, v));
        if (vertex_writes_base(v)) {
            cut(c, v->sources[0], "it is written to");
            c->usages[v->sources[0]].overwritten_by = id;
        }
        for (int i = 0; i < vertex_source_count(v); i++) c->fates[v->sources[i]].users += !names_again(v, i);
    }
}

static bool worth_storing(const usage *u) {
    return u->cost > CHEAP_COST || u->loads > CHEAP_LOADS || u->ends_reduction;
}

static double bytes_of(const vertex *v) { return (double)sym_high(v->count) * (double)dtype_size(v->dtype); }

/* A step of the generator's hash, x ^ (x >> 31), uses x twice but in one context. Were x guessed to be stored, dropout
 * would store 64 bits for each element rather than its mask. A transient is never stored either way, and a single
 * word, such as the key, is best computed once. */
static bool is_random_word(const vertex *v) { return v->dtype == TY_U64 && !v->transient && v->count != 1; }

static void note_sole_read(usage *u, vertex_id read, bool in_step) {
    if (read != NO_VERTEX)
        u->sole_read = in_step && (u->sole_read == NO_VERTEX || u->sole_read == read) ? read : MANY_READS;
}

/* The cuts are not known yet, so a costly source with several uses is guessed to be stored. The guess comes true: the
 * source's users then look cheap and are inlined, which leaves the source with several contexts. */
static void estimate_cost(cutter *c, vertex_id id) {
    const vertex *v = &c->vertices[id];
    usage *u = &c->usages[id];
    u->cost = graph_widens(c->schedule->graph, v) ? 0 : op_table[v->op].cost;
    u->ends_reduction = op_is(v->op, OP_CLASS_REDUCE) && !c->fates[id].required;
    u->reduction_share = u->ends_reduction;
    u->is_strided =
        v->op == OP_VIEW && v->rank > 1 && v->axes[v->rank - 1].stride != 0 && v->axes[v->rank - 1].stride != 1;
    u->oversized = is_broadcast(c, v) && sym_high(v->count) > OVERSIZED;
    for (int i = 0; i < vertex_source_count(v); i++) {
        vertex_id source = v->sources[i];
        const usage *from = &c->usages[source];
        bool shared = c->fates[source].users > 1 && !from->recomputed && !is_random_word(&c->vertices[source]);
        bool reused = shared || repeats_source(c, v, i);
        bool stored = c->fates[source].cut || (reused && worth_storing(from));
        const vertex *in_memory = &c->vertices[source];
        if (!c->fates[source].cut && graph_widens(c->schedule->graph, in_memory))
            in_memory = &c->vertices[in_memory->sources[0]];
        u->cost += stored ? 0 : from->cost;
        u->loads += stored ? 1 : from->loads;
        u->read_bytes += stored ? bytes_of(in_memory) : from->read_bytes;
        note_sole_read(u, stored ? (vertex_id)(in_memory - c->vertices) : from->sole_read, keeps_position(v, i));
        u->reads_integers |= stored ? dtype_is_integer(in_memory->dtype) : from->reads_integers;
        u->reads_narrow_floats |= stored ? dtype_is_narrow_float(in_memory->dtype) : from->reads_narrow_floats;
        u->ends_reduction |= keeps_position(v, i) && from->ends_reduction && c->fates[source].users == 1;
        if (keeps_position(v, i) && !names_again(v, i))
            u->reduction_share += from->reduction_share / (float)c->fates[source].users;
        u->is_strided |= !stored && from->is_strided;
        u->oversized |= from->oversized && (v->op == OP_MUL || v->op == OP_VIEW);
    }
    if (v->op == OP_VIEW && u->read_bytes > bytes_of(v)) u->read_bytes = bytes_of(v);
    /* The cubic in GELU names its input three times, and loads it once. */
    if (u->reads_narrow_floats && u->sole_read >= 0) u->read_bytes = bytes_of(&c->vertices[u->sole_read]);
    if (u->cost > RECOMPUTING_COST) u->cost = RECOMPUTING_COST + 1;
    if (u->loads > CHEAP_LOADS) u->loads = CHEAP_LOADS + 1;
}

static bool same_view(const vertex *a, const vertex *b) {
    bool same = a->argument == b->argument && a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++)
        same = a->axes[i].extent == b->axes[i].extent && a->axes[i].stride == b->axes[i].stride;
    return same;
}

/* Whether inlining `id` into a write might read the base anywhere but at the element that is being written. */
static bool may_read_base(const cutter *c, const vertex *write, vertex_id id, bool in_step, int *budget) {
    vertex_id base = write->sources[0];
    const vertex *v = &c->vertices[id];
    if (id <= base || c->fates[id].cut) return id == base;
    if (in_step && v->op == OP_VIEW && v->sources[0] == base && same_view(v, write)) return false;
    if (--*budget < 0) return true;
    for (int i = 0; i < vertex_source_count(v); i++)
        if (may_read_base(c, write, v->sources[i], in_step && keeps_position(v, i), budget)) return true;
    return false;
}

static void cut_hazards(cutter *c, const vertex *write) {
    for (int i = 1; i < vertex_source_count(write); i++) {
        int budget = HAZARD_SEARCH;
        if (may_read_base(c, write, write->sources[i], write->op == OP_UPDATE, &budget))
            cut(c, write->sources[i], "it reads what its user overwrites");
    }
}

/* A view that is read after its source has been overwritten, such as old = x[0]; x[0] = 1; use(old). Storing the view
 * first spares a copy of the whole source, and so pays while the view is a small part of it, here up to a quarter. */
static bool is_stale_part(const cutter *c, vertex_id id) {
    const vertex *v = &c->vertices[id];
    vertex_id writer = c->usages[v->sources[0]].overwritten_by;
    return writer != NO_VERTEX && c->usages[id].root > writer &&
           sym_high(v->count) <= sym_high(c->vertices[v->sources[0]].count) / 4;
}

static bool multiplies_matrices(const cutter *c, vertex_id id) {
    const vertex *v = &c->vertices[id];
    return v->op == OP_MUL && c->usages[id].summed && c->fates[id].users == 1 &&
           (is_broadcast(c, &c->vertices[v->sources[0]]) || is_broadcast(c, &c->vertices[v->sources[1]]));
}

/* Such as quantised weights, ((q >> 4) - 8) * scale; and then their scales too, which may be packed themselves. */
static bool unpacks_factor(const vertex *v, const usage *u) {
    return !u->other_use && !v->transient && u->reads_integers && u->cost <= UNPACKING_COST &&
           (u->read_bytes < bytes_of(v) || !u->outside_unpacking);
}

static bool is_wider_than_its_data(const vertex *v, const usage *u) {
    return v->dtype == TY_F32 && u->reads_narrow_floats && u->cost <= RECOMPUTING_COST && u->read_bytes < bytes_of(v);
}

/* The second kind is such as the exponentials of a language model's logits, which would be stored beside them. */
static bool is_better_recomputed(const cutter *c, vertex_id id) {
    const vertex *v = &c->vertices[id];
    const usage *u = &c->usages[id];
    return is_wider_than_its_data(v, u) ||
           (schedule_strains_budget(c->schedule, id) && u->cost <= RECOMPUTING_COST && u->read_bytes < 2 * bytes_of(v));
}

/* Such padding costs a pool or a depthwise convolution one choice for each row of channels, and so needs no copy. */
static bool pads_whole_rows(const vertex *v) {
    const vertex_axis *last = v->op == OP_PAD && v->rank > 0 ? &v->axes[v->rank - 1] : NULL;
    return last && last->extent == last->length && sym_low(last->extent) >= SHORTEST_ROW;
}

static const char *reason_to_cut(const cutter *c, vertex_id id) {
    const vertex *v = &c->vertices[id];
    const usage *u = &c->usages[id];
    if (is_computed_leaf(v) || c->fates[id].joined) return NULL;
    if (!c->schedule->options.fuse) return u->oversized ? NULL : "fusion is off";
    if (graph_widens(c->schedule->graph, v)) return NULL;
    if (c->fates[u->root].weight > STAGE_MAX_WEIGHT * (is_broadcast(c, v) ? 2 : 1)) return "its user is large enough";
    /* A scatter goes in order, and would miss the cache at each element. A map transposes whole blocks. */
    if (u->scattered && u->is_strided) return "it is transposed on its way to a scatter";
    if (v->op == OP_VIEW) return is_stale_part(c, id) ? "it is read after its source is overwritten" : NULL;
    if (pads_whole_rows(v) && !u->multiplied) return NULL;
    /* A convolution reads memory in place, but needs im2col for even the cheapest expression. */
    if (u->windowed) return "overlapping windows read it";
    /* The sums are stored anyway. Their epilogue then needs no masks, and leaves the padding a plain copy. */
    if (u->padded && u->reduction_share > ALMOST_ALL && !v->transient) return "it ends a reduction, and is padded";
    if (!worth_storing(u) || unpacks_factor(v, u)) return NULL;
    if (u->recomputed && !u->repeated && is_better_recomputed(c, id)) return NULL;
    if (u->context == MANY_CONTEXTS) return "it is needed in several places";
    if (u->repeated && v->count != 1) return "its elements are needed several times";
    /* In silu(x @ a) * (x @ b) the multiplication joins the stage of one product, and loads the other's result. */
    bool narrows = v->op == OP_CAST && dtype_is_narrow_float(v->dtype);
    return narrows && u->ends_reduction ? "it is smaller than the sums that it rounds" : NULL;
}

/* Roughly the code that the vertex adds to its stage. The users of a cut share the weight of loading it. */
static int32_t own_weight(const cutter *c, const vertex *v) {
    int32_t weight = 1 + op_table[v->op].cost / 8 + (v->op == OP_VIEW ? 2 : 0);
    for (int i = 0; i < vertex_source_count(v); i++)
        if (c->fates[v->sources[i]].cut) weight += LOAD_WEIGHT / c->fates[v->sources[i]].users;
    return weight;
}

/* Users come first, so by now every context of the vertex is known. */
static void decide(cutter *c, vertex_id id) {
    const vertex *v = &c->vertices[id];
    usage *u = &c->usages[id];
    if (!c->fates[id].cut) {
        c->fates[id].cut = reason_to_cut(c, id);
        c->fates[id].recomputable = c->fates[id].cut && is_better_recomputed(c, id);
    }
    if (c->fates[id].cut) {
        u->context = u->root = id;
        u->repeated = false;
    }
    if (vertex_writes_base(v) && !c->fates[v->sources[0]].joined && !c->fates[id].joined) cut_hazards(c, v);
    c->fates[u->root].weight += own_weight(c, v);

    bool is_free = !c->fates[id].cut && (v->op == OP_VIEW || v->op == OP_PAD || graph_widens(c->schedule->graph, v));
    bool has_taps = pads_whole_rows(v) && u->context == MANY_CONTEXTS; /* as a small pool reads, one by one */
    for (int i = 0; i < vertex_source_count(v); i++) {
        usage *source = &c->usages[v->sources[i]];
        int32_t moved = (int32_t)c->schedule->graph->vertices.count + (c->fates[id].joined ? u->root : id);
        int32_t context = keeps_position(v, i) || u->context == MANY_CONTEXTS ? u->context : moved;
        source->context = source->context == NO_CONTEXT || source->context == context ? context : MANY_CONTEXTS;
        source->repeated |= u->repeated || repeats_source(c, v, i);
        source->windowed |= is_free && (u->windowed || has_taps || vertex_overlaps(c->schedule->graph, v));
        source->padded |= v->op == OP_PAD && i == 0;
        source->multiplied |= is_free ? u->multiplied : vertex_is_outer_product(c->schedule->graph, v);
        source->recomputed |= u->recomputed && !c->fates[id].cut;
        source->scattered |= i == 2 && vertex_writes_base(v) && v->axes[2].extent != 1;
        source->summed |= v->op == OP_SUM;
        source->other_use |= c->fates[id].cut || (u->other_use && !multiplies_matrices(c, id));
        source->outside_unpacking |= c->fates[id].cut || !unpacks_factor(v, u);
        if (u->root > source->root) source->root = u->root;
    }
}

static void note_reading(cutter *c, reading_list *readings, reading r) {
    for (size_t i = 0; i < readings->count; i++) {
        if (readings->at[i].vertex != r.vertex) continue;
        readings->at[i].in_step &= r.in_step;
        return;
    }
    (void)LIST_PUSH_IN(&c->schedule->arena, readings, r);
}

/* The recursion stays within one stage, whose weight is bounded. */
static void find_readings(cutter *c, vertex_id root, vertex_id id, bool in_step) {
    const vertex *v = &c->vertices[id];
    const graph_control *called = graph_control_of(c->schedule->graph, v);
    for (size_t i = 0; called && i < called->arguments.count; i++)
        note_reading(c, &c->fates[root].readings, (reading){called->arguments.at[i], false});
    for (int i = 0; i < vertex_source_count(v); i++) {
        vertex_id source = v->sources[i];
        bool still_in_step = in_step && keeps_position(v, i);
        int32_t visit = 2 * root + !still_in_step;
        if (c->usages[source].visited >= visit) continue;
        c->usages[source].visited = visit;
        if (c->fates[source].cut)
            note_reading(c, &c->fates[root].readings, (reading){source, still_in_step});
        else
            find_readings(c, root, source, still_in_step);
    }
}

bool schedule_cut(schedule *s) {
    vertex_id count = (vertex_id)s->graph->vertices.count;
    s->fates = ARENA_NEW(&s->arena, fate, count);
    cutter c = {s, s->graph->vertices.at, s->fates, ARENA_NEW(&s->arena, usage, count)};
    if (s->arena.failed) return false;
    for (vertex_id id = 0; id < count; id++) {
        c.fates[id] = (fate){.stage = -1, .overwrites = NO_VERTEX};
        c.usages[id] =
            (usage){.sole_read = NO_VERTEX, .overwritten_by = NO_VERTEX, .context = NO_CONTEXT, .visited = -1};
        c.usages[id].recomputed = s->recomputed && s->recomputed[id];
    }
    find_live(&c);
    if (s->options.fuse && !schedule_join_parts(s)) return false;
    for (vertex_id id = 0; id < count; id++)
        if (c.fates[id].live) estimate_cost(&c, id);
    for (vertex_id id = count - 1; id >= 0; id--)
        if (c.fates[id].live) decide(&c, id);
    for (vertex_id id = 0; id < count; id++)
        if (c.fates[id].cut) find_readings(&c, id, id, true);
    return !s->arena.failed;
}
