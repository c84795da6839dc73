/* Where instructions go. A loop or an IF joins its parent block only when it ends, so whatever is hoisted out of it
 * meanwhile comes before it. An instruction's operands have lower numbers than it has. */
#include "backends/codegen/ir/ir.h"

#include "backends/codegen/ir/ir_range.h"
#include "backends/codegen/ir/ir_verify.h"
#include "base/settings.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool ir_start(ir_function *f, ir_machine machine, const char *name) {
    *f = (ir_function){.machine = machine, .name = name};
    ir_instruction nothing = {.type = ir_vector(TY_I64, 1), .range = {1, 1, 0}};
    if (LIST_PUSH(&f->instructions, nothing) && LIST_PUSH(&f->blocks, (ir_block){.open = true})) return true;
    ir_free(f);
    return false;
}

void ir_free(ir_function *f) {
    LIST_FREE(&f->instructions);
    LIST_FREE(&f->blocks);
    table_free(&f->known);
    arena_free(&f->memory);
}

bool ir_finish(ir_function *f) {
    if (f->failed || f->memory.failed || (settings_verify() && !ir_verify(f))) return false;
    for (size_t v = f->instructions.count - 1; v > 0; v--) {
        ir_instruction *in = &f->instructions.at[v];
        in->live |= in->opcode >= IR_SET;
        for (int i = 0; in->live && i < IR_MAX_OPERANDS; i++) f->instructions.at[in->operands[i]].live = true;
    }
    return true;
}

void ir_note(ir_function *f, const char *format, ...) {
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    ir_comment note = {f->current, f->blocks.at[f->current].last, arena_copy(&f->memory, line, strlen(line) + 1, 1)};
    f->failed |= !note.text || !LIST_PUSH_IN(&f->memory, &f->notes, note);
}

bool ir_fits(ir_function *f, int64_t count, int64_t capacity, const char *what) {
    if (count <= capacity) return true;
    f->failed = true;
    return error_false(TY_ERROR_INTERNAL, "lowering %s needs %" PRId64 " %s, but has room for %" PRId64, f->name, count,
                       what, capacity);
}

static ir_value create(ir_function *f, ir_instruction in, int32_t block) {
    in.block = block;
    in.range = ir_range_of(f, &in);
    if (!f->failed && LIST_PUSH(&f->instructions, in)) return (ir_value)f->instructions.count - 1;
    f->failed = true;
    return IR_NONE;
}

static ir_value append(ir_function *f, ir_value v, int32_t block) {
    if (f->failed) return IR_NONE;
    ir_block *b = &f->blocks.at[block];
    *(b->last ? &f->instructions.at[b->last].next : &b->first) = v;
    b->last = v;
    return v;
}

int ir_depth(const ir_function *f, ir_value v) { return f->blocks.at[ir_at(f, v)->block].depth; }

/* The block for a pure instruction: outside as many loops as its operands allow, but outside an IF only where it must
 * be to leave a loop. A leaf goes in the function's own block. */
static int32_t place(const ir_function *f, const ir_instruction *in) {
    int loop_depth = 0;
    for (int i = 0; i < IR_MAX_OPERANDS; i++) {
        int needed = f->blocks.at[ir_at(f, in->operands[i])->block].loop_depth;
        if (needed > loop_depth) loop_depth = needed;
    }
    int32_t block = in->operands[0] ? f->current : 0;
    while (f->blocks.at[block].loop_depth > loop_depth) block = f->blocks.at[block].parent;
    return block;
}

ir_value ir_pure(ir_function *f, ir_instruction in) {
    struct {
        uint64_t number;
        ir_value operands[IR_MAX_OPERANDS];
        uint8_t pattern[IR_MAX_LANES], kind[8];
    } key = {.number = in.number, .kind = {(uint8_t)in.opcode, in.type.dtype, in.type.lanes, in.type.pointer}};
    memcpy(key.operands, in.operands, sizeof key.operands);
    memcpy(key.pattern, in.pattern, sizeof key.pattern);
    int64_t *known = f->failed ? NULL : table_insert(&f->known, &key, sizeof key, IR_NONE);
    if (!known) {
        f->failed = true;
        return IR_NONE;
    }
    if (!*known || !f->blocks.at[ir_at(f, (ir_value)*known)->block].open) {
        int32_t block = place(f, &in);
        *known = append(f, create(f, in, block), block);
    }
    return (ir_value)*known;
}

ir_value ir_ordered(ir_function *f, ir_instruction in) { return append(f, create(f, in, f->current), f->current); }

ir_value ir_declare(ir_function *f, ir_opcode opcode, ir_type type, int64_t elements) {
    return append(f, create(f, (ir_instruction){.opcode = opcode, .type = type, .number = (uint64_t)elements}, 0), 0);
}

/* Makes a new block inside the current one, and goes into it. */
static int32_t enter(ir_function *f, ir_value owner) {
    const ir_block *parent = &f->blocks.at[f->current];
    ir_block block = {.owner = owner, .parent = f->current, .depth = parent->depth + 1, .open = true};
    block.loop_depth = parent->loop_depth + (ir_at(f, owner)->opcode == IR_LOOP);
    if (f->failed || !LIST_PUSH(&f->blocks, block)) {
        f->failed = true;
        return 0;
    }
    return f->current = (int32_t)f->blocks.count - 1;
}

static ir_value leave(ir_function *f) {
    ir_block *block = &f->blocks.at[f->current];
    block->open = false;
    f->current = block->parent;
    return block->owner;
}

ir_value ir_open(ir_function *f, ir_instruction in) {
    ir_value v = create(f, in, f->current);
    int32_t body = enter(f, v);
    f->instructions.at[v].body = body;
    if (in.opcode == IR_LOOP) f->instructions.at[v].block = body;
    return v;
}

void ir_else(ir_function *f) {
    if (f->failed) return;
    ir_value branch = leave(f);
    int32_t otherwise = enter(f, branch);
    f->instructions.at[branch].otherwise = otherwise;
}

void ir_end(ir_function *f) {
    if (f->failed) return;
    if (f->blocks.at[f->current].elided > 0) {
        f->blocks.at[f->current].elided--;
        return;
    }
    ir_value owner = leave(f);
    append(f, owner, f->current);
}
