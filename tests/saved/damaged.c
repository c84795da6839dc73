/* Graphs written by hand from docs/reference/function-format.md: sound, damaged, too large, and with hostile names. */
#include "scratch.h"
#include "trials.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define X "{'name':'x','dtype':'f32','shape':[4]}"
#define ROWS "{'name':'x','dtype':'f32','shape':['n']}"
#define AXIS "{'name':'n','max':8}"
#define W "{'name':'w','dtype':'f32','shape':[4]}"
#define INPUT "{'op':'input','index':0}"
#define VIEW(shape, strides, offset)                                                                                   \
    "{'op':'view','of':['%0'],'shape':[" shape "],'strides':[" strides "],'offset':" offset "}"

static const char *file_of(const char *version, const char *graph_text, const char *tensor_name) {
    char *json = formatted("%s", graph_text);
    for (char *quote = json; (quote = strchr(quote, '\''));) *quote = '"';
    const ty_metadata metadata[] = {{"tarry.function", version}, {"tarry.graph", json}};
    expect_ok(ty_safetensors_save(&tensor_name, (ty_tensor *[]){F32(1, 2, 3, 4)}, 1, scratch("made"), metadata, 2));
    return scratch("made");
}

/* Its output is step 1. */
static const char *graph_of(const char *axes, const char *inputs, const char *tensors, const char *later_steps) {
    return formatted("{'axes':[%s],'inputs':[%s],'outputs':[{'name':'y','value':'%%1'}],'tensors':[%s],"
                     "'steps':[" INPUT ",%s]}",
                     axes, inputs, tensors, later_steps);
}

static const char *with_steps(const char *later_steps) { return file_of("1", graph_of("", X, W, later_steps), "w"); }
static const char *dynamic(const char *later_steps) { return file_of("1", graph_of(AXIS, ROWS, "", later_steps), "w"); }

static const char *with_leaves(const char *axes, const char *inputs, const char *tensors) {
    return file_of("1", graph_of(axes, inputs, tensors, "{'op':'neg','of':['%0']}"), "w");
}

/* Nothing may run before the refusal. */
static ty_status load_status(const char *path) {
    int64_t kernels = ty_stat(TY_STAT_KERNELS_RUN);
    ty_function *f = ty_function_load(path, NULL);
    ty_status status = f ? TY_OK : ty_last_status();
    ty_function_free(f);
    assert_int_equal(ty_stat(TY_STAT_KERNELS_RUN), kernels);
    return status;
}

#define expect_refused(path, ...) expect_error(load_status(path), TY_ERROR_FORMAT, "function_load", __VA_ARGS__)

static trial call_once(const char *path, ty_tensor *x) {
    ty_function *f = expect_load(path, NULL);
    trial t = trial_call(f, &x);
    ty_function_free(f);
    return t;
}

TEST(the_example_of_the_specification_runs) {
    char *page = contents_of(source_path("../docs/reference/function-format.md"), NULL),
         *start = strstr(page, "```json\n");
    assert_non_null(start);
    *strstr(start + 1, "```") = '\0';
    ty_function *f = expect_load(file_of("1", strchr(start, '\n'), "total"), NULL);
    ty_tensor *x = counting(TY_DIMS(2, 4), TY_F32);
    expect_values(trial_call(f, &x).out[0], 2.5, 4, 5.5, 7);
    expect_values(ty_function_tensor(f, "total"), 5, 8, 11, 14);
    ty_function_free(f);
}

TEST(a_file_that_is_cut_off_anywhere_is_refused) {
    size_t length;
    const char *whole = contents_of(source_path("data/function-v1.safetensors"), &length);
    for (size_t kept = 0; kept < length; kept += kept < 16 || kept > length - 100 ? 1 : 499)
        expect_refused(scratch_file("cut", whole, kept), kept ? "cut off" : "empty");
}

TEST(other_versions_and_other_files_are_refused) {
    expect_refused(file_of("99", "{'anything':'new'}", "w"), "version '99'", "reads only up to");
    expect_refused(file_of("01", "{}", "w"), "version '01'");
    expect_refused(with_steps("{'op':'cumargmax','of':['%0'],'axis':0}"), "has version 1", "a step of version 2");
    expect_refused(source_path("data/checkpoint-v1.safetensors"), "no saved function");
    expect_refused(scratch_text("notes", "These are some notes of mine."), "not a safetensors file");
}

TEST(a_damaged_graph_is_refused) {
    expect_ok(load_status(with_steps("{'op':'neg','of':['%0']}")));
    expect_refused(with_steps("{'op':'neg','of':['%0'}"), "the graph is not valid JSON at byte");
    expect_refused(file_of("1", "{'axes':[]}", "w"), "'inputs' is missing");
    expect_refused(with_steps("7"), "step 1", "'op' is missing");
    expect_refused(with_steps("{'op':'neg','of':['%0','%0']}"), "step 1", "'of' has 2 entries, but must have 1");
    expect_refused(with_steps("{'op':'neg','of':[0]}"), "does not name a step");
    expect_refused(with_steps("{'op':'neg','of':['%0'],'twice':true}"), "unknown member 'twice'");
    expect_refused(with_steps("{'op':'tensor','index':1}"), "'index' is 1");
    expect_refused(with_steps("{'op':'xor','of':['%0','%0']}"), "xor is not defined for f32");
    expect_refused(with_steps("{'op':'sum','of':['%0'],'axes':[1]}"), "below the rank");
    expect_refused(with_steps("{'op':'const','dtype':'u8','shape':[],'bits':'0x100'}"), "not the bits of one u8");
    expect_refused(with_steps(VIEW("3", "1", "0") ",{'op':'add','of':['%0','%1']}"), "step 2", "(4)", "(3)");
    expect_refused(with_steps("{'op':'size_add','of':[1,2]}"), "output 0", "needs a tensor");
    expect_refused(with_steps("{'op':'iota','shape':['%0']}"), "needs a size");
}

TEST(a_damaged_signature_is_refused) {
    expect_refused(with_leaves("", X "," X, ""), "input 1", "'x' is given twice");
    expect_refused(with_leaves("", "{'name':'x','dtype':'f8','shape':[]}", ""), "unknown dtype 'f8'");
    expect_refused(with_leaves("", "{'name':'x','dtype':'f32','shape':[-1]}", ""), "negative");
    expect_refused(with_leaves("", ROWS, ""), "the name of a dynamic axis");
    expect_refused(with_leaves(AXIS, X, ""), "order of their first use");
    expect_refused(with_leaves("", X, "{'name':'w','dtype':'f32','shape':[5]}"), "is f32 (4) in the file", "(5)");
    expect_refused(with_leaves("", X, "{'name':'w','dtype':'f32','shape':[4],'becomez':'%1'}"), "'becomez'");
    expect_refused(with_leaves("", X, "{'name':'w','dtype':'i32','shape':[4],'becomes':'%1'}"), "cannot become f32");
}

TEST(a_cycle_is_refused) {
    expect_refused(with_steps("{'op':'neg','of':['%1']}"), "step 1", "cycle");
    expect_refused(with_steps("{'op':'neg','of':['%2']},{'op':'neg','of':['%1']}"), "step 1", "cycle");
    expect_refused(with_steps("{'op':'neg','of':['%9']}"), "step 9, which does not exist");
}

TEST(an_unknown_op_is_refused) {
    expect_refused(with_steps("{'op':'fft','of':['%0']}"), "step 1", "unknown op 'fft'");
    const char *const inner[] = {"buffer", "empty", "copy", "leaf", "composite", "exchange", "await"};
    for (size_t i = 0; i < LENGTH_OF(inner); i++)
        expect_refused(with_steps(formatted("{'op':'%s','of':['%%0']}", inner[i])), "unknown op");
}

TEST(a_view_outside_its_buffer_is_refused) {
    expect_values(call_once(with_steps(VIEW("2", "-2", "3")), F32(1, 2, 3, 4)).out[0], 4, 2);
    expect_refused(with_steps(VIEW("4", "1", "1")), "step 1", "elements 1 to 4", "has 4");
    expect_refused(with_steps(VIEW("3", "-2", "3")), "elements -1 to 3");
    expect_refused(with_steps(VIEW("2,2", "1152921504606846976,1152921504606846976", "0")), "overflow");
    expect_refused(with_steps(VIEW("2", "9223372036854775807", "0")), "step 1");
    expect_refused(with_steps("{'op':'update','of':['%0','%0'],'strides':[1],'offset':1}"), "elements 1 to 4");
    expect_refused(with_steps("{'op':'update','of':['%0','%0'],'strides':[0],'offset':0}"), "twice");
    expect_refused(dynamic(VIEW("9", "1", "0")), "step 1", "view");
}

TEST(a_view_that_fits_only_some_extents_is_checked_at_each_call) {
    const char *path = dynamic(VIEW("2", "1", "3"));
    expect_values(call_once(path, counting(TY_DIMS(5), TY_F32)).out[0], 3, 4);
    expect_error(call_once(path, counting(TY_DIMS(4), TY_F32)).status, TY_ERROR_INDEX, "past the end of its storage");
}

static const char *repeated(const char *entry, size_t count) {
    size_t length = strlen(entry) + 1;
    char *list = formatted("%*s", (int)(length * count), "");
    for (size_t i = 0; i < count; i++) sprintf(list + i * length, "%s%s", entry, i + 1 < count ? "," : "");
    return list;
}

/* Its output is step 5. */
static const char *with_bodies(const char *later_steps) {
    char *graph = formatted("%s", graph_of("", X, W, later_steps));
    strstr(graph, "%1")[1] = '5';
    return file_of("2", graph, "w");
}

#define SCAN(members) "{'op':'scan','of':['%0','%0'],'carried':1,'scanned':1," members "},"
#define PARAMETER(index) "{'op':'parameter','index':" #index "},"
#define YIELD(of) "{'op':'yield','of':[" of "]},"
#define RESULT(index) "{'op':'result','of':['%1'],'index':" #index "}"
#define BOTH SCAN("'length':4") PARAMETER(0) PARAMETER(1)

TEST(a_damaged_body_is_refused) {
    expect_values(call_once(with_bodies(BOTH YIELD("'%2','%3'") RESULT(1)), F32(1, 2, 3, 4)).out[0], 1, 2, 3, 4);
    expect_refused(with_steps(BOTH YIELD("'%2'") RESULT(0)), "a step of version 2");
    expect_refused(with_bodies(BOTH YIELD("'%3'") RESULT(0)), "step 4", "carried value 0", "(4)");
    expect_refused(with_bodies(BOTH YIELD("") RESULT(0)), "step 4", "number of results");
    expect_refused(with_bodies(BOTH YIELD("'%0'") RESULT(0)), "step 0, which is in another body");
    expect_refused(with_bodies(BOTH YIELD("'%2'") "{'op':'neg','of':['%2']}"), "step 2, which is in another body");
    expect_refused(with_bodies(BOTH YIELD("'%2'") RESULT(1)), "'index' is 1");
    expect_refused(with_bodies(BOTH RESULT(0)), "step 4", "another body");
    expect_refused(with_bodies(BOTH INPUT), "only its parameters");
    expect_refused(with_bodies(BOTH "{'op':'neg','of':['%2']}"), "step 1 has no yield");
    expect_refused(with_bodies(BOTH PARAMETER(2) INPUT), "'index' is 2");
    expect_refused(with_bodies(YIELD("") INPUT), "outside every body");
    expect_refused(with_bodies("{'op':'neg','of':['%0']}," RESULT(0)), "needs a branch or a loop");
    expect_refused(with_bodies(SCAN("'length':5") PARAMETER(0) PARAMETER(1) YIELD("'%2','%3'") RESULT(0)),
                   "a row for each");
    expect_refused(with_bodies(SCAN("'length':-1") INPUT), "length");
    expect_refused(with_bodies("{'op':'cond','of':['%0']}," YIELD("") YIELD("") INPUT), "must be a bool");
    expect_refused(with_bodies("{'op':'while_loop','of':[],'carried':0}," YIELD("") INPUT), "must be a bool");
    expect_refused(with_bodies(repeated("{'op':'scan','of':[],'carried':0,'scanned':0,'length':1}", 33)),
                   "limit of 32");
}

#define POSITION "{'op':'cast','of':['%3'],'dtype':'i64'},{'op':'read','of':['%4']},"

TEST(a_size_that_a_body_reads_stays_there_and_is_checked_at_each_step) {
    expect_refused(with_bodies(BOTH POSITION YIELD("'%2'") "{'op':'size','value':'%5'}"),
                   "step 5, which is in another");
    const char *rows = "{'op':'size_min','of':['%5',3]},{'op':'iota','shape':['%6']},";
    expect_refused(with_bodies(formatted("%s%s%s", BOTH POSITION, rows, YIELD("'%2','%7'") INPUT)),
                   "depends on values");
    const char *steps =
        BOTH POSITION "{'op':'view','of':['%2'],'shape':[],'strides':[],'offset':'%5'}," YIELD("'%2','%6'") RESULT(1);
    char *graph = formatted("%s", graph_of("", X, W, steps));
    strstr(graph, "%1")[1] = '8';
    expect_values(call_once(file_of("2", graph, "w"), F32(3, 2, 0, 1)).out[0], 1, 0, 3, 2);
    expect_error(call_once(file_of("2", graph, "w"), F32(3, 2, 0, 4)).status, TY_ERROR_INDEX, "past the end");
}

TEST(what_passes_a_limit_is_refused) {
    expect_refused(with_steps(repeated("0", 200000)), "'steps' has 200001 entries", "200000");
    expect_refused(with_leaves("", repeated("0", 65537), ""), "'inputs' has 65537 entries", "65536");
    expect_refused(with_leaves(repeated(AXIS, 65), X, ""), "'axes' has 65 entries");
    expect_refused(with_leaves("{'name':'n','max':1099511627777}", ROWS, ""), "'max' is");
    expect_refused(with_leaves("", formatted("{'name':'%1025s'}", ""), ""), "'name' has 1025 bytes");
    expect_refused(with_steps(formatted("{'op':'iota','shape':[%s]}", repeated("1", 17))), "limit is 16");
    expect_refused(with_steps("{'op':'iota','shape':[4294967296,4294967296]}"), "step 1");
    const char *many = ROWS;
    for (int i = 0; i < 256; i++)
        many = formatted("%s,{'name':'%d','dtype':'f32','shape':[%s]}", many, i, repeated("'n'", 16));
    expect_refused(with_leaves(AXIS, many, ""), "4097 dynamic extents");
    expect_refused(with_steps(memset(formatted("%40s", ""), '[', 40)), "nests deeper");
    expect_refused(with_steps(formatted("{'op':'iota','shape':[]},%s", repeated("{'op':'read','of':['%1']}", 1025))),
                   "limit of 1024");
}

/* As JSON. It tries to end a comment, a string and a line, in each language that a name is written into. */
#define HOSTILE                                                                                                        \
    "*/ int leak; /* \\\"]; leak [x=\\\"\\\\\\n#error leak\\n?\?/\\n@leak %s%n $name \\u001b[2J \\u202e &lt;"

static ty_function *hostile_function(void) {
    json_t *name = json_loads("\"" HOSTILE "\"", JSON_DECODE_ANY, NULL);
    const char *path = file_of(
        "1",
        "{'axes':[{'name':'" HOSTILE "','max':4}],'inputs':[{'name':'" HOSTILE "','dtype':'i64','shape':['" HOSTILE
        "']},{'name':'" HOSTILE "!','dtype':'i64','shape':[]}],'outputs':[{'name':'" HOSTILE "','value':'%3'}],"
        "'tensors':[{'name':'" HOSTILE "','dtype':'f32','shape':[4],'becomes':'%4'}],'steps':[" INPUT ","
        "{'op':'check','of':['%0'],'low':0,'extent':4,'origin':'" HOSTILE "'},{'op':'tensor','index':0},"
        "{'op':'gather','of':['%2','%1'],'axis':0},{'op':'neg','of':['%2']}]}",
        json_string_value(name));
    ty_function *f = expect_load(path, NULL);
    assert_string_equal(ty_function_info(f, TY_ROLE_INPUT, 0)->name, json_string_value(name));
    json_decref(name);
    return f;
}

static void expect_plain(const char *text) {
    for (const char *c = text; *c; c++) assert_true(*c == '\n' || (*c >= ' ' && *c <= '~'));
    assert_null(strstr(text, "\n#error"));
}

static size_t count_in_line(const char *line, char wanted) {
    size_t count = 0;
    for (; *line && *line != '\n'; line++) count += *line == wanted;
    return count;
}

TEST(hostile_names_stay_plain_in_text_dot_json_and_errors) {
    ty_function *f = hostile_function();
    char shown[4096];
    expect_ok(ty_function_inspect(f, TY_INSPECT_TEXT, shown, sizeof shown, NULL));
    expect_plain(shown);
    expect_ok(ty_function_inspect(f, TY_INSPECT_DOT, shown, sizeof shown, NULL));
    expect_plain(shown);
    assert_null(strstr(shown, "\\\""));
    for (const char *line = shown; line; line = strchr(line + 1, '\n')) {
        size_t quotes = count_in_line(line + 1, '"');
        assert_true(quotes == 0 || quotes == 2);
    }

    ty_profile *profile = ty_profile_start();
    expect_values(trial_call(f, (ty_tensor *[]){I64(3, 0), ty_int(0)}).out[0], 4, 1);
    expect_ok(ty_profile_save(profile, scratch("trace.json")));
    ty_profile_free(profile);
    assert_null(strstr(contents_of(scratch("trace.json"), NULL), "leak"));
    expect_error(trial_call(f, (ty_tensor *[]){I64(4), ty_int(0)}).status, TY_ERROR_INDEX, "%s%n", "index 4");
    expect_plain(ty_last_error());
    ty_function_free(f);
}

TEST(hostile_names_stay_out_of_an_exports_code) {
    if (ty_backend_check(TY_BACKEND_LLVM) != TY_OK) skip();
    ty_function *f = hostile_function();
    expect_ok(ty_function_export(f, scratch("f"), NULL));
    expect_plain(contents_of(scratch("f.h"), NULL));
    scratch_text("user.c", "#include <unistd.h>\n#include \"f.h\"\ndouble leak;\n");
    expect_shell(formatted("cd '%s' && %s -std=c99 -pedantic -Wall -Werror -c user.c && ! grep -q leak f.o",
                           scratch("."), native_tools().compiler));
    trial t = trial_call(f, (ty_tensor *[]){I64(3, 0), ty_int(0)});
    expect_export_repeats(f, native_tools(), &t, 1, 0);
    ty_function_free(f);
}
