/* The scheduler's verifiers, on forms that are broken on purpose. */
#include "runner.h"
#include "schedule/verify.h"

#include <string.h>

static graph g;
static schedule s;
static plan p;
static vertex_id input, exps, sums, result;

static vertex_id add(op o, sym count, vertex_id first, vertex_id second) {
    vertex v = vertex_blank(o, TY_F32, count);
    v.sources[0] = first;
    v.sources[1] = second;
    return graph_add_vertex(&g, &v);
}

/* exp(x) scanned in rows of 8, and the scan added to its own transpose. */
static int build(void **state) {
    (void)state;
    input = graph_add_input(&g, TY_F32, 64);
    exps = add(OP_EXP, 64, input, NO_VERTEX);
    vertex scan = vertex_blank(OP_CUMSUM, TY_F32, 64);
    scan.sources[0] = exps;
    scan.rank = 3;
    scan.axes = (vertex_axis[]){
        {.extent = 8, .stride = 8}, {.extent = 8, .stride = 1, .length = 8}, {.extent = 1, .stride = 1}};
    sums = graph_add_vertex(&g, &scan);
    result = add(OP_ADD, 64, sums, graph_add_view(&g, sums, &(layout){.shape = {2, {8, 8}}, .strides = {1, 8}}));
    graph_add_output(&g, result, true, -1);
    s = (schedule){.graph = &g, .options.fuse = true};
    return !(schedule_cut(&s) && schedule_fuse_stages(&s) && schedule_fuse_rows(&s) && schedule_find_homes(&s) &&
             schedule_order(&s) && schedule_emit(&s, &p) && verify_graph(&g, "") && verify_schedule(&s, "") &&
             verify_plan(&p, ""));
}

static int destroy(void **state) {
    (void)state;
    plan_free(&p);
    arena_free(&s.arena);
    graph_free(&g);
    return 0;
}

static void expect_fault(bool verified, const char *words) {
    assert_false(verified);
    assert_int_equal(error_status(), TY_ERROR_INTERNAL);
    if (!strstr(error_current()->message, "after the pass") || !strstr(error_current()->message, words))
        fail_msg("\"%s\" lacks \"%s\"", error_current()->message, words);
}

#define FAULT(name, damage, verifier, form, words)                                                                     \
    TEST_WITH(name, build, destroy) {                                                                                  \
        damage;                                                                                                        \
        expect_fault(verifier(form, "the pass"), words);                                                               \
    }

FAULT(a_later_source, g.vertices.at[exps].sources[0] = result, verify_graph, &g, "does not come before")
FAULT(a_missing_source, g.vertices.at[result].sources[1] = NO_VERTEX, verify_graph, &g, "number of sources")
FAULT(a_wrong_count, g.vertices.at[exps].count = 32, verify_graph, &g, "v1 is invalid: a source has another number")
FAULT(a_wrong_dtype, g.vertices.at[exps].dtype = TY_F64, verify_graph, &g, "its dtype")
FAULT(narrow_arithmetic, g.vertices.at[input].dtype = TY_BF16, verify_graph, &g, "narrow float")
FAULT(a_view_out_of_bounds, g.vertices.at[result - 1].argument = 1, verify_graph, &g, "out of bounds")
FAULT(an_inlined_scan, s.fates[sums].cut = NULL, verify_schedule, &s, "cannot be inlined")
FAULT(a_transpose_within_a_stage, s.fates[sums].stage = s.fates[result].stage, verify_schedule, &s, "another position")
FAULT(a_value_left_in_registers, s.fates[sums].home = HOME_REGISTERS, verify_schedule, &s, "does not store")
FAULT(the_wrong_order, (s.order.at[0] = 1, s.order.at[1] = 0), verify_schedule, &s, "runs before")
FAULT(keeping_what_changes, s.fates[sums].once = true, verify_schedule, &s, "runs once")
FAULT(memory_that_is_reused_early, p.storages.at[1].last = 0, verify_plan, &p, "live range")
FAULT(an_unmarked_write, p.storages.at[1].written = false, verify_plan, &p, "not marked")
