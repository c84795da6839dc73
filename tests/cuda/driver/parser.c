/* PTX text to a module. Whatever NVRTC does not write for Tarry's kernels is an error, so that nothing is skipped. */
#include "lexer.h"
#include "machine.h"

#include <stdlib.h>
#include <string.h>

/* A register, a numbered run of them such as %r<9>, or a variable. */
typedef struct symbol {
    char name[TOKEN_BYTES];
    space space; /* SPACE_GENERIC for registers */
    uint64_t at; /* the first register, or the address */
    int count;   /* of the run, or of the variable's bytes */
} symbol;

typedef struct label {
    char name[TOKEN_BYTES];
    int instruction;
} label;

typedef struct parser {
    lexer lex;
    module *module;
    int function;
    symbol *symbols;
    label *labels, *jumps; /* of this function */
    int symbol_count, symbol_capacity, label_count, jump_count;
} parser;

static function *current(parser *p) { return &p->module->functions[p->function]; }

static void declare(parser *p, const symbol *s) {
    if (p->symbol_count == p->symbol_capacity) (void)APPEND(p->symbols, p->symbol_capacity);
    p->symbols[p->symbol_count++] = *s;
}

/* The innermost symbol of that name. For a register of a run, `at` is its own number. */
static symbol look_up(parser *p, const char *name) {
    for (int i = p->symbol_count - 1; i >= 0; i--) {
        symbol s = p->symbols[i];
        size_t length = strlen(s.name);
        if (strncmp(name, s.name, length) != 0) continue;
        bool is_run = s.space == SPACE_GENERIC && s.count > 0;
        if (!is_run && name[length] == '\0') return s;
        char *end = NULL;
        long number = strtol(name + length, &end, 10);
        if (!is_run || end == name + length || *end || number >= s.count) continue;
        s.at += (uint64_t)number;
        return s;
    }
    lexer_fail(&p->lex, "unknown name", name);
}

static void declare_special_registers(parser *p) {
    static const symbol specials[] = {
        {"%tid.x", SPACE_GENERIC, REGISTER_TID, 0},           {"%tid.y", SPACE_GENERIC, REGISTER_TID + 1, 0},
        {"%tid.z", SPACE_GENERIC, REGISTER_TID + 2, 0},       {"%ntid.x", SPACE_GENERIC, REGISTER_NTID, 0},
        {"%ntid.y", SPACE_GENERIC, REGISTER_NTID + 1, 0},     {"%ntid.z", SPACE_GENERIC, REGISTER_NTID + 2, 0},
        {"%ctaid.x", SPACE_GENERIC, REGISTER_CTAID, 0},       {"%ctaid.y", SPACE_GENERIC, REGISTER_CTAID + 1, 0},
        {"%ctaid.z", SPACE_GENERIC, REGISTER_CTAID + 2, 0},   {"%nctaid.x", SPACE_GENERIC, REGISTER_NCTAID, 0},
        {"%nctaid.y", SPACE_GENERIC, REGISTER_NCTAID + 1, 0}, {"%nctaid.z", SPACE_GENERIC, REGISTER_NCTAID + 2, 0},
        {"%laneid", SPACE_GENERIC, REGISTER_LANEID, 0},       {"_", SPACE_GENERIC, REGISTER_SINK, 0},
    };
    for (size_t i = 0; i < COUNT_OF(specials); i++) declare(p, &specials[i]);
    p->module->register_count = REGISTER_FIRST_FREE;
}

static int constant_register(module *m, uint64_t value) {
    for (int i = 0; i < m->constant_count; i++)
        if (m->constants[i].value == value) return m->constants[i].number;
    *APPEND(m->constants, m->constant_count) = (constant){m->register_count, value};
    return m->register_count++;
}

static ptx_type parse_type(parser *p) {
    ptx_type type;
    if (p->lex.token[0] != '.' || !decode_type(p->lex.token + 1, &type)) lexer_fail(&p->lex, "expected", "a type");
    lexer_advance(&p->lex);
    return type;
}

static void parse_registers(parser *p) {
    (void)parse_type(p);
    do {
        symbol s = {.at = (uint64_t)p->module->register_count};
        lexer_take(&p->lex, s.name);
        if (lexer_accept(&p->lex, "<")) {
            s.count = (int)lexer_number(&p->lex);
            lexer_expect(&p->lex, ">");
        }
        p->module->register_count += s.count ? s.count : 1;
        declare(p, &s);
    } while (lexer_accept(&p->lex, ","));
    lexer_expect(&p->lex, ";");
}

/* Parses "[.align N] .type name[count]", and gives it the next place in a space that has `*used` bytes taken. */
static symbol parse_variable(parser *p, space where, int *used) {
    int alignment = lexer_accept(&p->lex, ".align") ? (int)lexer_number(&p->lex) : 0;
    symbol s = {.space = where, .count = parse_type(p).bits / 8};
    if (alignment == 0) alignment = s.count;
    if (lexer_accept(&p->lex, ".ptr")) {
        (void)lexer_accept(&p->lex, ".global");
        if (lexer_accept(&p->lex, ".align")) (void)lexer_number(&p->lex);
    }
    lexer_take(&p->lex, s.name);
    if (lexer_accept(&p->lex, "[")) {
        s.count *= lexer_at(&p->lex, "]") ? 0 : (int)lexer_number(&p->lex);
        lexer_expect(&p->lex, "]");
    }
    int offset = (*used + alignment - 1) / alignment * alignment;
    s.at = (uint64_t)offset;
    *used = offset + s.count;
    return s;
}

static void parse_global(parser *p) {
    int bytes = 0;
    symbol s = parse_variable(p, SPACE_GLOBAL, &bytes);
    s.at = *APPEND(p->module->variables, p->module->variable_count) = heap_allocate((size_t)bytes, false);
    declare(p, &s);
    if (lexer_accept(&p->lex, "=")) {
        lexer_expect(&p->lex, "{");
        for (uint64_t i = 0; !lexer_accept(&p->lex, "}"); i++) {
            uint64_t value = lexer_number(&p->lex);
            unsigned char *byte = heap_bytes(s.at + i, 1);
            if (!byte || value > UINT8_MAX) lexer_fail(&p->lex, "expected bytes to initialise", s.name);
            *byte = (unsigned char)value;
            (void)lexer_accept(&p->lex, ",");
        }
    }
    lexer_expect(&p->lex, ";");
}

static int parse_register(parser *p, instruction *in) {
    if (lexer_at_number(&p->lex)) return constant_register(p->module, lexer_number(&p->lex));
    char name[TOKEN_BYTES];
    lexer_take(&p->lex, name);
    symbol s = look_up(p, name);
    if (s.space == SPACE_FRAME && in->space == SPACE_PARAMETER) in->space = SPACE_FRAME;
    return s.space == SPACE_GENERIC ? (int)s.at : constant_register(p->module, s.at);
}

static operand parse_operand(parser *p, instruction *in) {
    operand o = {0};
    bool is_address = lexer_accept(&p->lex, "[");
    bool is_vector = !is_address && lexer_accept(&p->lex, "{");
    module *m = p->module;
    int first = m->long_vector_count;
    do {
        int number = parse_register(p, in);
        if (in->modifiers & HAS_SHAPE) *APPEND(m->long_vectors, m->long_vector_count) = number;
        if (o.count < (int)COUNT_OF(o.registers))
            o.registers[o.count] = number;
        else if (!(in->modifiers & HAS_SHAPE))
            lexer_fail(&p->lex, "too many registers in", "an operand");
        o.count++;
    } while (lexer_accept(&p->lex, is_vector ? "," : "|"));
    if (in->modifiers & HAS_SHAPE) o.offset = first;
    if (is_address && lexer_accept(&p->lex, "+")) o.offset = (int64_t)lexer_number(&p->lex);
    if (is_address || is_vector) lexer_expect(&p->lex, is_address ? "]" : "}");
    return o;
}

static void emit(parser *p, const instruction *in) { *APPEND(p->module->code, p->module->code_count) = *in; }

static int find_function(const module *m, const char *name) {
    for (int i = 0; i < m->function_count; i++)
        if (strcmp(m->functions[i].name, name) == 0) return i;
    return -1;
}

static void emit_frame_copy(parser *p, const instruction *call, extent to, extent from) {
    if (to.bytes != from.bytes) lexer_fail(&p->lex, "a parameter of the wrong size in", "a call");
    instruction copy = *call;
    copy.flow = FLOW_NEXT;
    copy.run = move_within_frame;
    copy.operands[0].offset = to.offset;
    copy.operands[1].offset = from.offset;
    copy.operands[2].offset = to.bytes;
    emit(p, &copy);
}

static extent parse_call_parameter(parser *p) {
    char name[TOKEN_BYTES];
    lexer_take(&p->lex, name);
    symbol s = look_up(p, name);
    return (extent){(int)s.at, s.count};
}

/* "(result), name, (parameters)". Until the module is linked, the call's target is the number of the function. */
static void parse_call(parser *p, instruction *call) {
    extent result = {0};
    if (lexer_accept(&p->lex, "(")) {
        result = parse_call_parameter(p);
        lexer_expect(&p->lex, ")");
        lexer_expect(&p->lex, ",");
    }
    call->target = find_function(p->module, p->lex.token);
    if (call->target < 0 || call->target == p->function) lexer_fail(&p->lex, "cannot call", "this");
    const function *callee = &p->module->functions[call->target];
    lexer_advance(&p->lex);
    lexer_expect(&p->lex, ",");
    lexer_expect(&p->lex, "(");
    for (int i = 0; i < callee->parameter_count; i++) {
        if (i > 0) lexer_expect(&p->lex, ",");
        emit_frame_copy(p, call, callee->parameters[i], parse_call_parameter(p));
    }
    lexer_expect(&p->lex, ")");
    call->operands[0].registers[0] = callee->link;
    emit(p, call);
    if (result.bytes) emit_frame_copy(p, call, result, callee->result);
}

static void note_label(parser *p, label *l, const char *name) {
    memcpy(l->name, name, TOKEN_BYTES);
    l->instruction = p->module->code_count;
}

static void parse_operands(parser *p, instruction *in, const opcode *op) {
    if (in->flow == FLOW_BRANCH) {
        note_label(p, APPEND(p->jumps, p->jump_count), p->lex.token);
        lexer_advance(&p->lex);
        return;
    }
    while (!lexer_at(&p->lex, ";") && in->operand_count < (int)COUNT_OF(in->operands)) {
        if (in->operand_count > 0) lexer_expect(&p->lex, ",");
        operand o = parse_operand(p, in);
        in->operands[in->operand_count++] = o;
    }
    if (op->operands >= 0 && in->operand_count != op->operands) lexer_fail(&p->lex, "wrong operands for", op->name);
    if (in->flow == FLOW_RETURN && current(p)->is_kernel) in->flow = FLOW_EXIT;
    if (in->flow == FLOW_RETURN) in->operands[0].registers[0] = current(p)->link;
}

static void parse_instruction_or_label(parser *p) {
    instruction in = {0};
    bool guarded = lexer_accept(&p->lex, "@");
    bool negated = guarded && lexer_accept(&p->lex, "!");
    int guard = guarded ? parse_register(p, &in) : NO_REGISTER;
    int line = p->lex.line;
    char word[TOKEN_BYTES];
    lexer_take(&p->lex, word);
    if (lexer_accept(&p->lex, ":")) {
        note_label(p, APPEND(p->labels, p->label_count), word);
        return;
    }
    const opcode *op = decode_mnemonic(word, &in);
    if (!op) lexer_fail(&p->lex, "unknown opcode", word);
    in.guard = guard;
    in.guard_negated = negated;
    in.line = line;
    if (in.flow == FLOW_CALL) {
        parse_call(p, &in);
    } else {
        parse_operands(p, &in, op);
        emit(p, &in);
    }
    lexer_expect(&p->lex, ";");
}

static void parse_body_variable(parser *p) {
    bool is_shared = lexer_at(&p->lex, ".shared");
    bool is_local = lexer_at(&p->lex, ".local");
    lexer_advance(&p->lex);
    symbol s = is_shared ? parse_variable(p, SPACE_SHARED, &current(p)->shared_bytes)
                         : parse_variable(p, SPACE_FRAME, &p->module->frame_bytes);
    if (is_local) p->module->local_bytes += s.count;
    declare(p, &s);
    lexer_expect(&p->lex, ";");
}

static void parse_block(parser *p) {
    int outer_symbols = p->symbol_count;
    lexer *l = &p->lex;
    lexer_expect(l, "{");
    while (!lexer_accept(l, "}")) {
        if (lexer_at(l, "{"))
            parse_block(p);
        else if (lexer_at(l, ".loc") || lexer_at(l, ".pragma"))
            lexer_skip_line(l);
        else if (lexer_accept(l, ".reg"))
            parse_registers(p);
        else if (lexer_at(l, ".shared") || lexer_at(l, ".local") || lexer_at(l, ".param"))
            parse_body_variable(p);
        else
            parse_instruction_or_label(p);
    }
    p->symbol_count = outer_symbols;
}

static void resolve_jumps(parser *p) {
    for (int j = 0; j < p->jump_count; j++) {
        int i = 0;
        while (i < p->label_count && strcmp(p->labels[i].name, p->jumps[j].name) != 0) i++;
        if (i == p->label_count) lexer_fail(&p->lex, "unknown label", p->jumps[j].name);
        p->module->code[p->jumps[j].instruction].target = p->labels[i].instruction;
    }
    p->jump_count = p->label_count = 0;
}

/* A function that was declared before keeps the places that its parameters got then. */
static void bind_parameter(parser *p, symbol s, extent *place, bool known) {
    if (known) s.at = (uint64_t)place->offset;
    *place = (extent){(int)s.at, s.count};
    declare(p, &s);
}

static void parse_signature(parser *p, bool is_kernel) {
    module *m = p->module;
    symbol result = {0};
    if (lexer_accept(&p->lex, "(")) {
        lexer_expect(&p->lex, ".param");
        result = parse_variable(p, SPACE_FRAME, &m->frame_bytes);
        lexer_expect(&p->lex, ")");
    }
    p->function = find_function(m, p->lex.token);
    bool known = p->function >= 0;
    if (!known) {
        p->function = m->function_count;
        *APPEND(m->functions, m->function_count) = (function){.name = strdup(p->lex.token),
                                                              .module = m,
                                                              .is_kernel = is_kernel,
                                                              .start = -1,
                                                              .link = m->register_count++};
    }
    function *f = current(p);
    if (result.count) bind_parameter(p, result, &f->result, known);
    lexer_advance(&p->lex);
    lexer_expect(&p->lex, "(");
    for (int i = 0; lexer_accept(&p->lex, ".param"); i++) {
        symbol s = is_kernel ? parse_variable(p, SPACE_PARAMETER, &f->parameter_bytes)
                             : parse_variable(p, SPACE_FRAME, &m->frame_bytes);
        if (i == f->parameter_count) (void)APPEND(f->parameters, f->parameter_count);
        bind_parameter(p, s, &f->parameters[i], known);
        (void)lexer_accept(&p->lex, ",");
    }
    lexer_expect(&p->lex, ")");
}

static void parse_function(parser *p, bool is_kernel) {
    int outer_symbols = p->symbol_count;
    parse_signature(p, is_kernel);
    if (lexer_accept(&p->lex, ".maxntid")) {
        current(p)->max_threads = (int)lexer_number(&p->lex);
        while (lexer_accept(&p->lex, ",")) current(p)->max_threads *= (int)lexer_number(&p->lex);
    }
    if (lexer_accept(&p->lex, ".minnctapersm")) (void)lexer_number(&p->lex);
    if (!lexer_accept(&p->lex, ";")) {
        current(p)->start = p->module->code_count;
        parse_block(p);
        resolve_jumps(p);
    }
    p->symbol_count = outer_symbols;
}

static void parse_dynamic_shared(parser *p) {
    int none = 0;
    symbol s = parse_variable(p, SPACE_SHARED, &none);
    s.at = DYNAMIC_SHARED_BASE;
    declare(p, &s);
    lexer_expect(&p->lex, ";");
}

static void parse_directive(parser *p) {
    lexer *l = &p->lex;
    while (lexer_accept(l, ".visible") || lexer_accept(l, ".extern")) continue;
    if (lexer_at(l, ".version") || lexer_at(l, ".address_size") || lexer_at(l, ".file")) {
        lexer_skip_line(l);
    } else if (lexer_accept(l, ".target")) {
        p->module->arch = (int)strtol(l->token + strlen("sm_"), NULL, 10);
        lexer_skip_line(l);
    } else if (lexer_accept(l, ".section")) {
        while (l->token[0] && !lexer_accept(l, "}")) lexer_advance(l);
    } else if (lexer_accept(l, ".global")) {
        parse_global(p);
    } else if (lexer_accept(l, ".shared")) {
        parse_dynamic_shared(p);
    } else if (lexer_accept(l, ".entry")) {
        parse_function(p, true);
    } else {
        lexer_expect(l, ".func");
        parse_function(p, false);
    }
}

static void link_calls(parser *p) {
    const module *m = p->module;
    for (int i = 0; i < m->code_count; i++) {
        if (m->code[i].flow != FLOW_CALL) continue;
        const function *callee = &m->functions[m->code[i].target];
        if (callee->start < 0) lexer_fail(&p->lex, "undefined function", callee->name);
        m->code[i].target = callee->start;
    }
}

void ptx_parse(module *m, const char *source) {
    /* Static, so that a fault loses no memory. */
    static parser p;
    p.lex = (lexer){.rest = source, .line = 1};
    p.module = m;
    p.symbol_count = p.label_count = p.jump_count = 0;
    declare_special_registers(&p);
    lexer_advance(&p.lex);
    while (p.lex.token[0]) parse_directive(&p);
    link_calls(&p);
}

void module_free(module *m) {
    for (int i = 0; i < m->function_count; i++) {
        free(m->functions[i].name);
        free(m->functions[i].parameters);
    }
    for (int i = 0; i < m->variable_count; i++) (void)heap_free(m->variables[i]);
    free(m->code);
    free(m->functions);
    free(m->constants);
    free(m->long_vectors);
    free(m->variables);
    free(m);
}
