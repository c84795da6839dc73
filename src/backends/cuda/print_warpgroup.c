/* Prints Hopper's wgmma. Its sums are operands of the asm one by one, up to 128 of them. */
#include "backends/cuda/printer.h"

#define BLOCK_LANES 4

static int count_sums(const ir_function *f, ir_value list) {
    int count = 0;
    for (; list; list = ir_at(f, list)->operands[1]) count += BLOCK_LANES;
    return count;
}

static void put_sums(printer *p, ir_value list, const char *constraint) {
    for (const char *comma = ""; list; list = ir_at(p->f, list)->operands[1])
        for (int lane = 0; lane < BLOCK_LANES; lane++, comma = ", ")
            printer_put(p, "$s\"$s\"($v)", comma, constraint, ir_at(p->f, list)->operands[0], lane);
}

/* "{%2,%3,%4}" */
static void put_placeholders(printer *p, int first, int count) {
    for (int i = 0; i < count; i++) printer_put(p, i ? ",%$d" : "{%$d", first + i);
    printer_put(p, "}");
}

/* With the pointer's constant offsets added last, so that the products of a slice share the rest. */
static void put_descriptor(printer *p, ir_value pointer, ir_value panel_bytes) {
    int64_t bytes = 0;
    while (ir_at(p->f, pointer)->opcode == IR_OFFSET) {
        const ir_value *operands = ir_at(p->f, pointer)->operands;
        if (!ir_is_const(p->f, operands[1])) break;
        bytes += (int64_t)(ir_at(p->f, operands[1])->number * dtype_size(ir_dtype(p->f, pointer)));
        pointer = operands[0];
    }
    printer_put(p, "\"l\"(descriptor($v, $d, $v))", pointer, 0, (int)bytes, panel_bytes, 0);
}

static void print_multiply(printer *p, const ir_instruction *in) {
    const ir_value a = in->operands[0], b = in->operands[1], sums = in->operands[2];
    const bool in_registers = !ir_at(p->f, a)->type.pointer, adds = !(in->number & IR_REPLACES_SUMS);
    const int count = count_sums(p->f, sums);
    printer_use(p, PRELUDE_DESCRIPTOR);
    printer_put(p, in_registers ? "{ u32 a[4]; memcpy(a, v$d, 16); " : "{ ", a);
    printer_put(p, "asm volatile(\"wgmma.mma_async.sync.aligned.m64n$dk16.f32.$t.$t ", 2 * count, b, b);
    put_placeholders(p, 0, count);
    printer_put(p, in_registers ? ", " : ", %$d", count + 1);
    if (in_registers) put_placeholders(p, count + 1, 4);
    printer_put(p, ", %$d, $d, 1, 1", count, adds);
    if (!in_registers) printer_put(p, ", $d", (in->number & IR_TRANSPOSES_A) != 0);
    printer_put(p, ", $d;\" : ", (in->number & IR_TRANSPOSES_B) != 0);
    put_sums(p, sums, adds ? "+f" : "=f");
    printer_put(p, " : ");
    put_descriptor(p, b, in->operands[3]);
    printer_put(p, ", ");
    if (in_registers)
        printer_put(p, "\"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3])");
    else
        put_descriptor(p, a, in->operands[3]);
    printer_put(p, " : \"memory\"); }");
}

/* An empty asm on the sums keeps the compiler from moving other work on them past the fence or the wait. */
static void pin_sums(printer *p, ir_value sums) {
    printer_put(p, "asm volatile(\"\" : ");
    put_sums(p, sums, "+f");
    printer_put(p, " :: \"memory\");");
}

void printer_warpgroup_statement(printer *p, ir_value v) {
    const ir_instruction *in = ir_at(p->f, v);
    switch (in->opcode) {
    case IR_WARPGROUP_BEGIN:
        if (in->operands[0]) pin_sums(p, in->operands[0]);
        printer_put(p, "asm volatile(\"wgmma.fence.sync.aligned;\" ::: \"memory\");");
        break;
    case IR_WARPGROUP_MULTIPLY: print_multiply(p, in); break;
    case IR_WARPGROUP_GROUP:
        printer_put(p, "asm volatile(\"wgmma.commit_group.sync.aligned;\" ::: \"memory\");");
        break;
    default:
        printer_put(p, "asm volatile(\"wgmma.wait_group.sync.aligned $d;\" ::: \"memory\");", (int)in->number);
        if (in->operands[0]) pin_sums(p, in->operands[0]);
        break;
    }
}
