#include "frontend/tensor/collective.h"

#include "frontend/tensor/call.h"
#include "frontend/tensor/trace.h"
#include "lazy/ops/arith.h"
#include "lazy/ops/literal.h"
#include "lazy/ops/move.h"
#include "lazy/transforms/batch.h"
#include "runtime/device.h"
#include "runtime/evaluate.h"

ty_group *ty_group_new(const ty_collectives *collectives) {
    call c = call_begin("group_new");
    ty_collectives alone = ty_collectives_defaults();
    if (!collectives) collectives = &alone;
    ty_group *g = call_options_version(collectives->version, 1) ? group_new(collectives) : NULL;
    call_end(&c, g ? TY_OK : error_status());
    return g;
}

static node *exchanged(ty_group *g, node *data, ty_collective_kind kind, ty_reduce_op reduction, int root) {
    if (!data || ty_group_size(g) == 1 || data->count == 0) return data;
    node **latest = trace_id() ? trace_latest_exchange(g) : &g->latest;
    if (!latest) return NULL;
    if (!trace_id() && *latest && (*latest)->backend != data->backend && group_flush(g) != TY_OK) return NULL;
    node *previous = *latest && !node_value(*latest) ? *latest : NULL;
    node *n = node_exchange(previous, data, &(exchange){g->transport, kind, reduction, root});
    if (!n) return NULL;
    node_release(*latest);
    *latest = node_retain(n);
    return n;
}

static node *bits_like(const node *like, scalar bits) {
    if (!like) return NULL;
    ty_dims shape = node_shape(like);
    return node_const(bits, &shape, like->dtype);
}

/* Between the bits of a float or an unsigned integer, as a signed integer, and a signed integer of the same order. It
 * is its own inverse: a negative float has its magnitude reversed, and an unsigned integer its top bit. */
static node *reorder(node *bits, ty_dtype original) {
    if (!bits) return NULL;
    if (!dtype_is_float(original)) return node_binary(OP_XOR, bits, bits_like(bits, scalar_lowest(bits->dtype)));
    node *reversed = node_binary(OP_XOR, bits, bits_like(bits, scalar_highest(bits->dtype)));
    return node_ternary(OP_WHERE, arith_compare(OP_LT, bits, 0), reversed, bits);
}

/* A transport's minimum and maximum are a compare and a select, which keeps or drops a NaN by where it comes, and Open
 * MPI 4.1 compares unsigned longs as signed. So it gets signed keys, with NaN as the one that wins: reordered, the
 * lowest and the highest are NaNs again. */
static node *extreme_of_ranks(ty_group *g, node *x, ty_reduce_op reduction) {
    if (!x) return NULL;
    if (!dtype_is_float(x->dtype) && x->dtype != TY_U64) return exchanged(g, x, TY_COLLECTIVE_ALL_REDUCE, reduction, 0);
    ty_dtype dtype = x->dtype == TY_F32 ? TY_I32 : TY_I64;
    node *keys = reorder(node_bitcast(x, dtype), x->dtype);
    scalar winner = reduction == TY_REDUCE_OP_MAX ? scalar_highest(dtype) : scalar_lowest(dtype);
    if (dtype_is_float(x->dtype)) keys = node_ternary(OP_WHERE, arith_isnan(x), bits_like(keys, winner), keys);
    return node_bitcast(reorder(exchanged(g, keys, TY_COLLECTIVE_ALL_REDUCE, reduction, 0), x->dtype), x->dtype);
}

node *group_all_reduce(ty_group *g, node *x, ty_reduce_op reduction) {
    if (!x) return NULL;
    if (reduction == TY_REDUCE_OP_AVG && !dtype_is_float(x->dtype))
        return error_null(TY_ERROR_DTYPE, "only floats can be averaged, and this is %s", dtype_name(x->dtype));
    bool selects = reduction == TY_REDUCE_OP_MIN || reduction == TY_REDUCE_OP_MAX;
    /* Open MPI's vector code saturates sums of 8 and 16 bits, and its scalar code wraps them. */
    bool widens = x->dtype == TY_BOOL || (dtype_size(x->dtype) < sizeof(int32_t) && !selects);
    node *wide = node_cast(x, dtype_is_narrow_float(x->dtype) ? TY_F32 : widens ? TY_I32 : x->dtype);
    if (selects) return node_cast(extreme_of_ranks(g, wide, reduction), x->dtype);
    node *all =
        exchanged(g, wide, TY_COLLECTIVE_ALL_REDUCE, reduction == TY_REDUCE_OP_AVG ? TY_REDUCE_OP_SUM : reduction, 0);
    if (reduction == TY_REDUCE_OP_AVG) all = node_binary(OP_DIV, all, literal_scalar(all, ty_group_size(g)));
    return node_cast(all, x->dtype);
}

node *group_broadcast(ty_group *g, node *x, int root) {
    return exchanged(g, x, TY_COLLECTIVE_BROADCAST, TY_REDUCE_OP_SUM, root);
}

node *group_all_gather(ty_group *g, node *x) {
    node *own = move_unsqueeze(x, 0);
    if (!own) return NULL;
    ty_dims shape = node_shape(own);
    shape.at[0] = ty_group_size(g);
    return exchanged(g, node_expand(own, &shape), TY_COLLECTIVE_ALL_GATHER, TY_REDUCE_OP_SUM, 0);
}

/* A collective's arguments as i64s, which the ranks compare first. A rank whose arguments are bad still takes part, so
 * that no other waits for ever. */
typedef struct request {
    int64_t kind, argument, dtype, rank, extents[TY_MAX_RANK];
} request;

enum { REQUEST_FAILED = -1, REQUEST_NUMBERS = sizeof(request) / sizeof(int64_t) };

static void describe_request(text *out, const request *r) {
    static const char *const kinds[] = {"an all-reduce", "a broadcast", "an all-gather"};
    if (r->kind < 0 || r->kind > TY_COLLECTIVE_ALL_GATHER || !dtype_valid((ty_dtype)r->dtype)) {
        text_printf(out, "has failed or is at another call");
        return;
    }
    ty_dims shape = ty_dims_from(r->extents, (size_t)r->rank);
    text_printf(out, "asks for %s of %s %s", kinds[r->kind], dtype_name((ty_dtype)r->dtype), shape_name(&shape).text);
    if (r->kind != TY_COLLECTIVE_ALL_GATHER)
        text_printf(out, " with %s %d", r->kind == TY_COLLECTIVE_BROADCAST ? "root" : "op", (int)r->argument);
}

static bool ranks_agree(ty_group *g, ty_collective_kind kind, int argument, const node *x) {
    error own_failure = *error_current();
    request own = {.kind = REQUEST_FAILED}, first, theirs;
    if (x) own = (request){kind, argument, x->dtype, x->rank, {0}};
    for (int i = 0; x && i < x->rank; i++) own.extents[i] = x->extents[i];
    int other;
    ty_status status = group_compare(g, &own.kind, REQUEST_NUMBERS, &other, &first.kind, &theirs.kind);
    if (!x) *error_current() = own_failure;
    if (!x || status != TY_OK || other < 0) return x && status == TY_OK;
    text both = {0};
    describe_request(&both, &first);
    text_printf(&both, ", but rank %d ", other);
    describe_request(&both, &theirs);
    if (!both.failed) error_set(TY_ERROR_SHAPE, "the ranks differ: rank 0 %s", both.bytes);
    text_free(&both);
    return false;
}

static node *operand(call *c, ty_tensor *t, ty_collective_kind kind, int argument, const ty_group *g) {
    node *x = call_input(c, t);
    ty_backend which = c->backend;
    if (!x || (which == TY_BACKEND_ANY && device_default(&which) != TY_OK)) return NULL;
    if (kind == TY_COLLECTIVE_BROADCAST && (argument < 0 || argument >= ty_group_size(g)))
        return error_null(TY_ERROR_INDEX, "root %d is out of range for a group of %d", argument, ty_group_size(g));
    if (kind == TY_COLLECTIVE_ALL_REDUCE && (argument < 0 || argument > TY_REDUCE_OP_AVG))
        return error_null(TY_ERROR_ARGUMENT, "%d is no ty_reduce_op", argument);
    node *plain = node_marker(OP_DETACH, node_copy(x, which));
    if (plain && x->requires_grad && node_grad_mode()) plain->blocked_by = c->name;
    return plain && (trace_id() || evaluate_checks(plain) == TY_OK) ? plain : NULL;
}

static ty_tensor *collective(const char *name, ty_tensor *t, ty_collective_kind kind, int argument, ty_group *g) {
    call c = call_begin(name);
    if (!g) return call_result(&c, error_null(TY_ERROR_ARGUMENT, "the group is NULL"));
    node *x = operand(&c, t, kind, argument, g);
    if (!x && error_status() == TY_ERROR_CANCELLED) return call_fail(&c); /* this rank may yet call again */
    if (x && x->traced && !trace_id()) x = error_null(TY_ERROR_STATE, BATCH_ESCAPE_MESSAGE);
    if (trace_id() ? !x : !ranks_agree(g, kind, argument, x)) return call_fail(&c);
    node *result = kind == TY_COLLECTIVE_ALL_REDUCE  ? group_all_reduce(g, x, (ty_reduce_op)argument)
                   : kind == TY_COLLECTIVE_BROADCAST ? group_broadcast(g, x, argument)
                                                     : group_all_gather(g, x);
    /* The other ranks now expect this collective, so a cancel leaves it pending rather than take it back. */
    ty_status status = result && !trace_id() ? group_flush(g) : TY_OK;
    return call_result(&c, status == TY_OK || status == TY_ERROR_CANCELLED ? result : NULL);
}

ty_tensor *ty_all_reduce(ty_tensor *x, ty_reduce_op reduction, ty_group *group) {
    return collective("all_reduce", x, TY_COLLECTIVE_ALL_REDUCE, (int)reduction, group);
}

ty_tensor *ty_broadcast(ty_tensor *x, int root, ty_group *group) {
    return collective("broadcast", x, TY_COLLECTIVE_BROADCAST, root, group);
}

ty_tensor *ty_all_gather(ty_tensor *x, ty_group *group) {
    return collective("all_gather", x, TY_COLLECTIVE_ALL_GATHER, 0, group);
}
