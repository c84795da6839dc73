#include "backends/codegen/ir/host.h"

#include "backends/codegen/ir/ir_print.h"
#include "base/settings.h"

#include <stdarg.h>
#include <stdio.h>

PRINTF_LIKE(2, 0) static const char *name_in(arena *a, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *name = ARENA_NEW(a, char, bytes);
    if (name) vsnprintf(name, bytes, format, arguments);
    return name;
}

ir_function *ir_define(ir_module *m, bool exported, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *name = name_in(&m->memory, format, arguments);
    va_end(arguments);
    ir_definition *made = ARENA_NEW(&m->memory, ir_definition, 1);
    if (!name || !made || !LIST_PUSH_IN(&m->memory, &m->functions, made)) return NULL;
    made->exported = exported;
    if (ir_start(&made->body, IR_HOST, name)) return &made->body;
    m->functions.count--;
    m->memory.failed = true;
    return NULL;
}

static void report(const ir_module *m) {
    text out = {0};
    for (size_t i = 0; i < m->functions.count; i++) ir_print(&out, &m->functions.at[i]->body, (int)i);
    text_report(&out);
}

bool ir_module_finish(ir_module *m) {
    bool done = !m->memory.failed;
    for (size_t i = 0; done && i < m->functions.count; i++) done = ir_finish(&m->functions.at[i]->body);
    if (done && settings_debug(DEBUG_LOOPS)) report(m);
    return done;
}

void ir_module_free(ir_module *m) {
    for (size_t i = 0; i < m->functions.count; i++) ir_free(&m->functions.at[i]->body);
    arena_free(&m->memory);
}

ir_value ir_formal(ir_function *f, ir_type type) {
    return ir_ordered(f, (ir_instruction){.opcode = IR_FORMAL, .type = type});
}

ir_value ir_symbol(ir_function *f, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *name = name_in(&f->memory, format, arguments);
    va_end(arguments);
    f->failed |= !name || !LIST_PUSH_IN(&f->memory, &f->symbols, name);
    return ir_pure(f, (ir_instruction){.opcode = IR_SYMBOL, .type = ir_pointer(TY_U8), .number = f->symbols.count - 1});
}

ir_value ir_call_c(ir_function *f, ir_type result, ir_value function, const ir_value *arguments, size_t count) {
    ir_value list = IR_NONE;
    for (size_t i = count; i-- > 0;)
        list = ir_pure(f, (ir_instruction){.opcode = IR_ACTUALS, .operands = {arguments[i], list}});
    return ir_ordered(f, (ir_instruction){.opcode = IR_CALL_C, .type = result, .operands = {function, list}});
}

ir_value ir_fetch_add(ir_function *f, ir_value pointer, ir_value addend) {
    ir_instruction in = {.opcode = IR_FETCH_ADD, .type = ir_vector(TY_I64, 1), .operands = {pointer, addend}};
    return ir_ordered(f, in);
}

void ir_return_if(ir_function *f, ir_value condition, ir_value result) {
    if (ir_is(f, condition, 0)) return;
    ir_if(f, condition);
    ir_return(f, result);
    ir_end(f);
}
