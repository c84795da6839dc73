#include "frontend/formats/saved/schema.h"

#include "base/memory.h"

#include <string.h>

static const struct {
    const char *name;
    schema schema;
} other_steps[] = {
    {"input", {SCHEMA_INPUT, 1, .members = "op index"}},
    {"tensor", {SCHEMA_TENSOR, 1, .members = "op index"}},
    {"axis", {SCHEMA_AXIS, 1, .members = "op index"}},
    {"read", {SCHEMA_READ, 1, .members = "op of"}},
    {"require", {SCHEMA_REQUIRE, 1, .members = "op of origin what"}},
    {"size_add", {SCHEMA_SIZE_OP, 1, "op of", .size_op = sym_add}},
    {"size_mul", {SCHEMA_SIZE_OP, 1, "op of", .size_op = sym_mul}},
    {"size_div", {SCHEMA_SIZE_OP, 1, "op of", .size_op = sym_floor_div}},
    {"size_min", {SCHEMA_SIZE_OP, 1, "op of", .size_op = sym_min}},
    {"size_max", {SCHEMA_SIZE_OP, 1, "op of", .size_op = sym_max}},
    {"cond", {SCHEMA_CONTROL, 2, "op of", .control = CONTROL_COND}},
    {"while_loop", {SCHEMA_CONTROL, 2, "op of carried", .control = CONTROL_WHILE}},
    {"scan", {SCHEMA_CONTROL, 2, "op of carried scanned length reverse", .control = CONTROL_SCAN}},
    {"parameter", {SCHEMA_PARAMETER, 2, .members = "op index"}},
    {"yield", {SCHEMA_YIELD, 2, .members = "op of"}},
    {"result", {SCHEMA_RESULT, 2, .members = "op of index"}},
};

static void add_member(schema *s, const char *name) {
    size_t used = strlen(s->members), length = strlen(name);
    if (used + 1 + length >= sizeof s->members) return;
    s->members[used] = ' ';
    memcpy(s->members + used + 1, name, length + 1);
}

static schema schema_of_op(op o) {
    schema s = {SCHEMA_OP, op_table[o].since, "op", .op = o};
    if (op_table[o].arity != 0) add_member(&s, "of");
    for (const attribute *which = op_table[o].attributes; *which; which++) add_member(&s, attribute_table[*which].name);
    add_member(&s, "recomputed");
    return s;
}

bool schema_find(const char *name, schema *found) {
    for (int o = 0; o < OP_COUNT; o++) {
        if (!op_table[o].since || strcmp(op_table[o].name, name) != 0) continue;
        *found = schema_of_op((op)o);
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(other_steps); i++) {
        if (strcmp(other_steps[i].name, name) != 0) continue;
        *found = other_steps[i].schema;
        return true;
    }
    return false;
}

int schema_latest_version(void) {
    int latest = 1;
    for (int o = 0; o < OP_COUNT; o++)
        if (op_table[o].since > latest) latest = op_table[o].since;
    for (size_t i = 0; i < COUNT_OF(other_steps); i++)
        if (other_steps[i].schema.since > latest) latest = other_steps[i].schema.since;
    return latest;
}
