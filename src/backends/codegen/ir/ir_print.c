/* One line for each instruction, in the manner of kernel_print: `v7 = f32x8 add v5 v6`. Value N is vN, as it is in the
 * LLVM and CUDA that are printed from it. Constants, inputs, arguments (a0) and parameters (p0) are written in place.
 */
#include "backends/codegen/ir/ir_print.h"

#include <inttypes.h>

static bool is_written_in_place(const ir_instruction *in) {
    return in->opcode == IR_CONST || in->opcode == IR_INPUT || in->opcode == IR_ARGUMENT ||
           in->opcode == IR_PARAMETER || in->opcode == IR_SYMBOL || in->opcode == IR_ACTUALS ||
           in->opcode == IR_VARIABLES;
}

static void print_type(text *out, ir_type type) {
    text_printf(out, type.pointer ? "%s*" : "%s", dtype_name((ty_dtype)type.dtype));
    if (type.lanes > 1) text_printf(out, "x%d", type.lanes);
}

static void print_constant(text *out, ty_dtype dtype, scalar bits) {
    if (dtype_is_float(dtype))
        text_append_float(out, scalar_to_double(bits, dtype), 'g', dtype == TY_F64 ? 17 : 9);
    else if (dtype == TY_BOOL)
        text_printf(out, bits ? "true" : "false");
    else if (dtype_is_signed_integer(dtype))
        text_printf(out, "%" PRId64, scalar_to_int(bits, dtype));
    else
        text_printf(out, "%" PRIu64, bits);
}

static void print_operand(text *out, const ir_function *f, const char *before, ir_value v) {
    static const char *const inputs[] = {"workspace", "private", "threads", "begin", "end", "thread", "block", "round"};
    const ir_instruction *in = ir_at(f, v);
    if (!v) return;
    text_printf(out, "%s", before);
    switch (in->opcode) {
    case IR_CONST: print_constant(out, (ty_dtype)in->type.dtype, in->number); break;
    case IR_INPUT: text_printf(out, "%s", inputs[in->number]); break;
    case IR_ARGUMENT: text_printf(out, "a%" PRIu64, in->number); break;
    case IR_PARAMETER: text_printf(out, "p%" PRIu64, in->number); break;
    case IR_SYMBOL: text_printf(out, "@%s", f->symbols.at[in->number]); break;
    case IR_ACTUALS:
    case IR_VARIABLES:
        print_operand(out, f, "", in->operands[0]);
        print_operand(out, f, " ", in->operands[1]);
        break;
    default: text_printf(out, "v%d", v); break;
    }
}

/* `load v3 if v4 since v2` has a mask and an anchor; `scatter v3[v5] = v6` has offsets. */
static void print_access(text *out, const ir_function *f, const ir_instruction *in) {
    bool loads = in->opcode == IR_LOAD || in->opcode == IR_GATHER;
    print_operand(out, f, " ", in->operands[0]);
    print_operand(out, f, "[", in->operands[3]);
    if (in->operands[3]) text_printf(out, "]");
    if (!loads) print_operand(out, f, " = ", in->operands[2]);
    print_operand(out, f, " if ", in->operands[1]);
    if (loads) print_operand(out, f, " since ", in->operands[2]);
    if (!loads && in->number == IR_STORE_NON_TEMPORAL) text_printf(out, " non-temporal");
}

/* What the instruction holds beside its operands. */
static void print_attribute(text *out, const ir_instruction *in) {
    switch (in->opcode) {
    case IR_EXTRACT:
    case IR_INSERT: text_printf(out, " lane %" PRIu64, in->number); break;
    case IR_SHUFFLE:
        for (int i = 0; i < in->type.lanes; i++) text_printf(out, i ? " %d" : " [%d", in->pattern[i]);
        text_printf(out, "]");
        break;
    case IR_ARRAY:
    case IR_COPY_WAIT: text_printf(out, " %" PRIu64, in->number); break;
    case IR_WARPGROUP_WAIT: text_printf(out, " leaving %" PRIu64, in->number); break;
    case IR_WARPGROUP_MULTIPLY:
        if (in->number & IR_TRANSPOSES_A) text_printf(out, ", a transposed");
        if (in->number & IR_TRANSPOSES_B) text_printf(out, ", b transposed");
        if (in->number & IR_REPLACES_SUMS) text_printf(out, ", replacing");
        break;
    case IR_BARRIER: text_printf(out, "%s", in->number == IR_BEFORE_WARPGROUPS ? " before warpgroups" : ""); break;
    case IR_PREFETCH:
        if (in->number == IR_FOR_WRITING)
            text_printf(out, " for writing");
        else
            text_printf(out, " into L%" PRIu64, in->number);
        break;
    case IR_DOT:
        text_printf(out, " of %s", (const char *[]){"halves", "pairs", "mixed bytes", "signed bytes"}[in->number & 3]);
        break;
    case IR_CALL: text_printf(out, " microkernel %" PRIu64, in->number); break;
    case IR_MATRIX_LOAD: text_printf(out, "%s", in->number ? " transposed" : ""); break;
    case IR_MATRIX_MULTIPLY: text_printf(out, " of %s", dtype_name((ty_dtype)in->number)); break;
    default: break;
    }
}

static void print_simple(text *out, const ir_function *f, ir_value v) {
    const ir_instruction *in = ir_at(f, v);
    const ir_opcode_info *info = &ir_opcodes[in->opcode];
    bool has_result = info->result && (info->result != 'X' || in->type.lanes);
    if (has_result) text_printf(out, "v%d = ", v);
    if (has_result && in->opcode != IR_ANCHOR) {
        print_type(out, in->type);
        text_printf(out, " ");
    }
    text_printf(out, "%s", in->opcode == IR_APPLY ? op_table[in->number].name : info->name);
    if (in->opcode == IR_LOAD || in->opcode == IR_GATHER || in->opcode == IR_STORE || in->opcode == IR_SCATTER) {
        print_access(out, f, in);
        return;
    }
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        print_operand(out, f, in->opcode == IR_SET && i == 1 ? " = " : " ", in->operands[i]);
    print_attribute(out, in);
}

static void indent(text *out, const ir_function *f, int32_t block) {
    text_printf(out, "%*s", 2 * (f->blocks.at[block].depth + 1), "");
}

static void print_notes(text *out, const ir_function *f, int32_t block, ir_value after) {
    for (size_t i = 0; i < f->notes.count; i++) {
        if (f->notes.at[i].block != block || f->notes.at[i].after != after) continue;
        indent(out, f, block);
        text_printf(out, "// %s\n", f->notes.at[i].text);
    }
}

static void print_block(text *out, const ir_function *f, int32_t block);

static void print_instruction(text *out, const ir_function *f, ir_value v, int32_t block) {
    const ir_instruction *in = ir_at(f, v);
    indent(out, f, block);
    if (in->opcode == IR_LOOP) {
        print_operand(out, f, "for ", v);
        print_operand(out, f, " from ", in->operands[0]);
        print_operand(out, f, " below ", in->operands[1]);
        const ir_instruction *step = ir_at(f, in->operands[2]);
        if (step->opcode != IR_CONST || step->number != 1) print_operand(out, f, " by ", in->operands[2]);
    } else {
        print_simple(out, f, v);
    }
    text_printf(out, "\n");
    if (in->body) print_block(out, f, in->body);
    if (!in->otherwise) return;
    indent(out, f, block);
    text_printf(out, "else\n");
    print_block(out, f, in->otherwise);
}

static void print_block(text *out, const ir_function *f, int32_t block) {
    print_notes(out, f, block, IR_NONE);
    for (ir_value v = f->blocks.at[block].first; v; v = ir_at(f, v)->next) {
        if (ir_at(f, v)->live && !is_written_in_place(ir_at(f, v))) print_instruction(out, f, v, block);
        print_notes(out, f, block, v);
    }
}

void ir_print(text *out, const ir_function *f, int number) {
    text_printf(out, "%s %d\n", f->name, number);
    print_block(out, f, 0);
}
