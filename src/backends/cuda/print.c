/* Prints statements. An argument is aligned only to its elements, so a vector access tests its address, and where that
 * is misaligned or some lanes are masked off, goes an element at a time. */
#include "backends/cuda/print.h"

#include "backends/cuda/printer.h"

#include <stdio.h>

#define WORD_BYTES 16
#define SMALLEST_WORD_BYTES 4
#define LONGEST_CHAIN 32

static void print_block(printer *p, int32_t block);

static void indent(printer *p, int depth) { text_printf(p->out, "%*s", 4 * (depth + 1), ""); }

static void declare(printer *p, ir_value v) {
    const ir_type type = ir_at(p->f, v)->type;
    printer_put(p, "$t $sv$d", v, type.pointer ? "*" : "", v);
    if (type.lanes > 1) printer_put(p, "[$d]", type.lanes);
}

/* NVRTC's analysis of integer arithmetic can take time that is exponential in its depth. An empty asm ends a chain,
 * and costs no instruction. */
static void limit_chain(printer *p, ir_value v) {
    const ir_instruction *in = ir_at(p->f, v);
    if (in->type.pointer || !dtype_is_integer(ir_dtype(p->f, v))) return;
    int length = 0;
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        if (p->chains[in->operands[i]] > length) length = p->chains[in->operands[i]];
    p->chains[v] = (uint8_t)((length + 1) % LONGEST_CHAIN);
    for (int lane = 0; p->chains[v] == 0 && lane < in->type.lanes; lane++)
        printer_put(p, " $v = opaque($v);", v, lane, v, lane);
    if (p->chains[v] == 0) printer_use(p, PRELUDE_OPAQUE);
}

/* One instruction rounds two f32s, and packs them as a store or an mma takes them. */
static void print_narrowing(printer *p, ir_value v) {
    ir_value x = ir_at(p->f, v)->operands[0];
    int lanes = ir_lanes(p->f, v);
    printer_use(p, ir_dtype(p->f, v) == TY_F16 ? PRELUDE_F16 : PRELUDE_BF16);
    if (lanes == 1) printer_put(p, " = to_$t($v)", v, x, 0);
    for (int lane = 0; lane + 1 < lanes; lane += 2)
        printer_put(p, "; to_$tx2(v$d + $d, $v, $v)", v, v, lane, x, lane, x, lane + 1);
    printer_put(p, ";");
}

static void print_pure(printer *p, ir_value v) {
    int lanes = ir_lanes(p->f, v);
    declare(p, v);
    if (ir_is_apply(p->f, v, OP_CAST) && dtype_is_narrow_float(ir_dtype(p->f, v))) {
        print_narrowing(p, v);
        return;
    }
    printer_put(p, lanes > 1 ? " = {" : " = ");
    for (int lane = 0; lane < lanes; lane++) {
        printer_put(p, lane ? ", " : "");
        printer_expression(p, v, lane);
    }
    printer_put(p, lanes > 1 ? "};" : ";");
    limit_chain(p, v);
}

/* A pointer that is aligned to `bytes` exactly when this one is, or IR_NONE if this one is known to be. Leaving out the
 * offsets that cannot matter makes the test the same for all threads and all iterations of a loop. */
static ir_value alignment_witness(const ir_function *f, ir_value pointer, int bytes) {
    for (;;) {
        const ir_instruction *in = ir_at(f, pointer);
        if (in->opcode == IR_SHARED || in->opcode == IR_INPUT) return IR_NONE;
        if (in->opcode == IR_OFFSET) {
            int zeros = ir_at(f, in->operands[1])->range.zeros + __builtin_ctzll(dtype_size(ir_dtype(f, pointer)));
            if (zeros < __builtin_ctz((unsigned)bytes)) return pointer;
        } else if (in->opcode != IR_RETYPE || !ir_at(f, in->operands[0])->type.pointer) {
            return pointer;
        }
        pointer = in->operands[0];
    }
}

/* One lane of a load, a gather, a store or a scatter. */
static void print_element_access(printer *p, ir_value v, int lane) {
    const ir_instruction *in = ir_at(p->f, v);
    ir_value pointer = in->operands[0], mask = in->operands[1], offsets = in->operands[3];
    bool loads = in->opcode == IR_LOAD || in->opcode == IR_GATHER;
    if (loads) printer_put(p, " $v = ", v, lane);
    if (mask) printer_put(p, loads ? "!$v ? 0 : " : " if ($v) ", mask, lane);
    if (offsets)
        printer_put(p, "$v[$v]", pointer, 0, offsets, lane);
    else
        printer_put(p, "$v[$d]", pointer, 0, lane);
    if (!loads) printer_put(p, " = $v", in->operands[2], lane);
    printer_put(p, ";");
}

static const char *space_of(const ir_function *f, ir_value pointer) {
    while (ir_at(f, pointer)->opcode == IR_OFFSET || ir_at(f, pointer)->opcode == IR_RETYPE)
        pointer = ir_at(f, pointer)->operands[0];
    return ir_at(f, pointer)->opcode == IR_SHARED ? "shared" : "global";
}

static int bytes_of(const ir_function *f, ir_value v) { return ir_lanes(f, v) * (int)dtype_size(ir_dtype(f, v)); }

/* The whole vector in the widest words. Gives false if the access is unconditional, and needs no fallback by element.
 */
static bool print_vector_access(printer *p, ir_value v, ir_value data) {
    ir_value pointer = ir_at(p->f, v)->operands[0], mask = ir_at(p->f, v)->operands[1];
    int lanes = ir_lanes(p->f, data), bytes = bytes_of(p->f, data), word = bytes < WORD_BYTES ? bytes : WORD_BYTES;
    ir_value witness = alignment_witness(p->f, pointer, word);
    printer_use(p, PRELUDE_VECTORS);
    if (witness || mask) {
        printer_put(p, "if (");
        if (witness) printer_put(p, "(u64)$v % $d == 0", witness, 0, word);
        for (int lane = 0; mask && lane < lanes; lane++)
            printer_put(p, "$s$v", witness || lane ? " && " : "", mask, lane);
        printer_put(p, ") ");
    }
    if (data == v) {
        printer_put(p, "{ $t *data = v$d;", v, v);
    } else {
        printer_put(p, "{ $s data[] = {", dtype_name(ir_dtype(p->f, data)));
        for (int lane = 0; lane < lanes; lane++) printer_put(p, "$s$v", lane ? ", " : "", data, lane);
        printer_put(p, "};");
    }
    for (int lane = 0; lane < lanes; lane += lanes * word / bytes)
        printer_put(p, " $s$d($s, $v + $d, data + $d)", data == v ? "LOAD" : "STORE", word, space_of(p->f, pointer),
                    pointer, 0, lane, lane);
    printer_put(p, " }");
    return witness || mask;
}

static void print_access(printer *p, ir_value v) {
    const ir_instruction *in = ir_at(p->f, v);
    ir_value data = in->opcode == IR_LOAD || in->opcode == IR_GATHER ? v : in->operands[2];
    int lanes = ir_lanes(p->f, data);
    if (data == v) {
        declare(p, v);
        printer_put(p, "; ");
    }
    bool is_vector = lanes > 1 && !in->operands[3] && bytes_of(p->f, data) >= SMALLEST_WORD_BYTES;
    if (is_vector && !print_vector_access(p, v, data)) return;
    printer_put(p, is_vector ? " else {" : "");
    for (int lane = 0; lane < lanes; lane++) print_element_access(p, v, lane);
    printer_put(p, is_vector ? " }" : "");
}

static void print_exchange(printer *p, ir_value v) {
    const ir_value *x = ir_at(p->f, v)->operands;
    const char *carrier = dtype_size(ir_dtype(p->f, v)) < 4 ? "i32" : dtype_name(ir_dtype(p->f, v));
    declare(p, v);
    printer_put(p, ";");
    for (int lane = 0; lane < ir_lanes(p->f, v); lane++)
        printer_put(p, " $v = __shfl_sync(~0u, $c, $c);", v, lane, carrier, x[0], lane, "i32", x[1], 0);
}

static void print_matrix_instruction(printer *p, ir_value v) {
    const ir_instruction *in = ir_at(p->f, v);
    const ir_value *x = in->operands;
    declare(p, v);
    if (in->opcode == IR_MATRIX_LOAD) {
        printer_use(p, PRELUDE_MATRIX_LOAD);
        printer_put(p, "; LOAD_MATRICES(v$d, $v, \"$s\");", v, x[0], 0, in->number ? ".trans" : "");
        return;
    }
    printer_use(p, in->number == TY_F16    ? PRELUDE_MMA_F16
                   : in->number == TY_BF16 ? PRELUDE_MMA_BF16
                                           : PRELUDE_MMA_TF32);
    const char *dtype = dtype_name((ty_dtype)in->number);
    if (ir_dtype(p->f, x[0]) == TY_U32)
        printer_put(p, "; mma_$s(v$d, v$d, v$d, v$d);", dtype, v, x[0], x[1], x[2]);
    else
        printer_put(p, "; { u32 a[4]; memcpy(a, v$d, 16); mma_$s(v$d, a, v$d, v$d); }", x[0], dtype, v, x[1], x[2]);
}

static void print_body(printer *p, int32_t block, int depth) {
    printer_put(p, "{\n");
    print_block(p, block);
    indent(p, depth);
    printer_put(p, "}");
}

/* The lowering has unrolled what it wants unrolled; more would only cost time and registers. */
static void print_control(printer *p, ir_value v, int depth) {
    const ir_instruction *in = ir_at(p->f, v);
    const ir_value *x = in->operands;
    if (in->opcode == IR_LOOP)
        printer_put(p, "_Pragma(\"unroll 1\") for ($t v$d = $v; v$d < $v; v$d += $v) ", v, v, x[0], 0, v, x[1], 0, v,
                    x[2], 0);
    else
        printer_put(p, "if ($v) ", x[0], 0);
    print_body(p, in->body, depth);
    if (!in->otherwise) return;
    printer_put(p, " else ");
    print_body(p, in->otherwise, depth);
}

static void print_statement(printer *p, ir_value v, int depth) {
    const ir_instruction *in = ir_at(p->f, v);
    const ir_value *x = in->operands;
    switch (in->opcode) {
    case IR_VARIABLE:
        declare(p, v);
        printer_put(p, ";");
        break;
    case IR_SET:
        for (int lane = 0; lane < ir_lanes(p->f, x[0]); lane++) printer_put(p, "$v = $v; ", x[0], lane, x[1], lane);
        break;
    case IR_LOAD:
    case IR_GATHER:
    case IR_STORE:
    case IR_SCATTER: print_access(p, v); break;
    case IR_LOOP:
    case IR_IF: print_control(p, v, depth); break;
    case IR_BARRIER:
        if (in->number == IR_BEFORE_WARPGROUPS)
            printer_put(p, "asm volatile(\"fence.proxy.async.shared::cta;\" ::: \"memory\"); ");
        printer_put(p, "__syncthreads();");
        break;
    case IR_EXCHANGE: print_exchange(p, v); break;
    case IR_MATRIX_LOAD:
    case IR_MATRIX_MULTIPLY: print_matrix_instruction(p, v); break;
    case IR_COPY_START:
        printer_use(p, PRELUDE_COPY);
        printer_put(p, x[2] ? "copy_start($v, $v, $v);" : "copy_start($v, $v);", x[0], 0, x[1], 0, x[2], 0);
        break;
    case IR_COPY_GROUP: printer_put(p, "asm volatile(\"cp.async.commit_group;\" ::: \"memory\");"); break;
    case IR_COPY_WAIT:
        printer_put(p, "asm volatile(\"cp.async.wait_group $d;\" ::: \"memory\");", (int)in->number);
        break;
    case IR_WARPGROUP_BEGIN:
    case IR_WARPGROUP_MULTIPLY:
    case IR_WARPGROUP_GROUP:
    case IR_WARPGROUP_WAIT: printer_warpgroup_statement(p, v); break;
    default: print_pure(p, v); break;
    }
}

static void print_block(printer *p, int32_t block) {
    int depth = p->f->blocks.at[block].depth;
    for (ir_value v = p->f->blocks.at[block].first; v; v = ir_at(p->f, v)->next) {
        ir_opcode opcode = ir_at(p->f, v)->opcode;
        if (!ir_at(p->f, v)->live || opcode == IR_ANCHOR || opcode == IR_VARIABLES) continue;
        if (opcode == IR_CONST || opcode == IR_SPLAT || opcode == IR_EXTRACT) continue;
        indent(p, depth);
        print_statement(p, v, depth);
        printer_put(p, "\n");
    }
}

void cuda_pass_name(char name[CUDA_NAME_BYTES], const gpu_shape *shape, size_t number) {
    snprintf(name, CUDA_NAME_BYTES, "tarry_%s_%zu", shape->schedule, number);
}

/* A launch bound of one block keeps ptxas from spilling registers to make room for more. */
static void print_pass(printer *p, const gpu_pass *pass, size_t number, const char *indirection) {
    char name[CUDA_NAME_BYTES];
    cuda_pass_name(name, &pass->shape, number);
    p->f = &pass->code;
    p->chains = memory_zeroed(p->f->instructions.count, sizeof *p->chains);
    p->out->failed |= !p->chains;
    if (!p->chains) return;
    printer_put(p, "\nextern \"C\" __global__ void __launch_bounds__($d, 1) $s(const launch l) {\n",
                pass->shape.threads, name);
    printer_put(p, "    if (l.gate && *l.gate) return;\n");
    printer_put(p, "    const inputs &in = $sl.in;\n", indirection);
    print_block(p, 0);
    printer_put(p, "}\n");
    memory_free(p->chains);
}

void cuda_print(text *out, const kernel *k, const gpu_passes *passes) {
    text functions = {0};
    printer p = {.out = &functions};
    printer_put(&p, "struct inputs { u8 ");
    if (k->argument_count > 0) printer_put(&p, "*arguments[$d], ", k->argument_count);
    printer_put(&p, "*workspace; ");
    if (k->parameter_count > 0) printer_put(&p, "u64 parameters[$d]; ", k->parameter_count);
    const char *indirection = cuda_inputs_fit(k) ? "" : "*";
    printer_put(&p, "};\nstruct launch { i64 round; const u32 *gate; inputs $sin; };\n", indirection);
    printer_put(&p, "extern __shared__ __align__($d) u8 shared[];\n", GPU_SHARED_ALIGNMENT);
    for (size_t i = 0; i < passes->count; i++) print_pass(&p, &passes->at[i], i, indirection);
    prelude_print(out, p.prelude);
    text_append(out, functions.bytes, functions.length);
    out->failed |= functions.failed;
    text_free(&functions);
}
