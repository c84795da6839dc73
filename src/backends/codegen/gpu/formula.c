#include "backends/codegen/gpu/formula.h"

#include "base/error.h"

#define MOST_STEPS 512

/* Operands are the numbers of earlier steps, and the last step gives the result. */
typedef struct formula_step {
    ir_opcode opcode;
    uint64_t number;
    ty_dtype to, from;
    int operands[3];
} formula_step;

/* Sets places[v] to 1 for each instruction that the value needs, and gives their count. */
static int mark_needed(const ir_function *f, ir_value value, int *places) {
    int count = 0;
    places[value] = 1;
    for (ir_value v = value; v > IR_NONE; v--) {
        if (!places[v]) continue;
        count++;
        for (int i = 0; i < IR_MAX_OPERANDS; i++) places[ir_at(f, v)->operands[i]] = 1;
    }
    return count;
}

bool formula_from(formula *result, ir_function *f, ir_value value, arena *lasting) {
    int *places = ARENA_NEW(&f->memory, int, value + 1);
    if (!places) return false;
    int count = mark_needed(f, value, places);
    if (count > MOST_STEPS) return error_false(TY_ERROR_BACKEND, "a kernel has too many varying sizes for a GPU");
    formula_step *steps = ARENA_NEW(lasting, formula_step, count);
    if (!steps) return false;
    *result = (formula){steps, 0};
    for (ir_value v = 1; v <= value; v++) {
        if (!places[v]) continue;
        const ir_instruction *in = ir_at(f, v);
        formula_step *step = &steps[result->count];
        *step = (formula_step){.opcode = in->opcode, .number = in->number, .to = ir_dtype(f, v)};
        for (int i = 0; i < 3 && in->operands[i]; i++) {
            step->operands[i] = places[in->operands[i]];
            step->from = ir_dtype(f, in->operands[i]);
        }
        places[v] = result->count++;
    }
    return true;
}

int64_t formula_evaluate(const formula *f, const scalar *parameters) {
    scalar values[MOST_STEPS];
    scalar last = 0;
    for (int i = 0; i < f->count; i++) {
        const formula_step *step = &f->steps[i];
        last = step->opcode == IR_PARAMETER ? parameters[step->number] : step->number;
        if (step->opcode == IR_APPLY) {
            const scalar operands[] = {values[step->operands[0]], values[step->operands[1]], values[step->operands[2]]};
            last = scalar_apply((op)step->number, step->to, step->from, operands);
        }
        values[i] = last;
    }
    return (int64_t)last;
}
