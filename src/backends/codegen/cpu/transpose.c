#include "backends/codegen/cpu/transpose.h"

/* One round: each pair of rows a and b, `distance` apart, becomes unpack_low(a, b) and unpack_high(a, b). An unpack
 * works within each `group` of lanes, where it takes units of `unit` lanes from a and b in turn. With unit 1, group 4:
 *
 *     a0 a1 a2 a3, b0 b1 b2 b3    ->    a0 b0 a1 b1, a2 b2 a3 b3 */
static void unpack_rows(ir_function *f, ir_value *rows, int lanes, int distance, int unit, int group) {
    for (int row = 0; row < lanes; row++) {
        if (row & distance) continue;
        ir_value a = rows[row], b = rows[row + distance];
        for (int high = 0; high < 2; high++) {
            uint8_t pattern[IR_MAX_LANES];
            for (int i = 0; i < lanes; i++) {
                int within = i % group, from_b = within / unit % 2;
                int lane = i - within + high * group / 2 + within / (2 * unit) * unit + within % unit;
                pattern[i] = (uint8_t)(from_b * lanes + lane);
            }
            rows[row + high * distance] = ir_shuffle(f, a, b, pattern, lanes);
        }
    }
}

/* First each 4 x 4 square is transposed where it is, and then the squares change places whole. */
void transpose_unrolled(ir_function *f, ir_value *rows, int lanes) {
    unpack_rows(f, rows, lanes, 2, 1, 4);
    unpack_rows(f, rows, lanes, 1, 1, 4);
    for (int distance = lanes / 2; distance >= 4; distance /= 2) unpack_rows(f, rows, lanes, distance, 4, lanes);
}

/* Every round is the same perfect shuffle: rows i and i + lanes / 2 are unpacked into rows 2i and 2i + 1. */
void transpose_in_loop(ir_function *f, ir_value *rows, int lanes) {
    ir_value variables[IR_MAX_LANES];
    for (int i = 0; i < lanes; i++) variables[i] = ir_variable(f, rows[i]);
    ir_repeat(f, ir_int(f, __builtin_ctz((unsigned)lanes)));
    for (int i = 0; i < lanes; i++) rows[i] = ir_get(f, variables[i]);
    unpack_rows(f, rows, lanes, lanes / 2, 1, lanes);
    for (int i = 0; i < lanes; i++) ir_set(f, variables[i], rows[i / 2 + i % 2 * lanes / 2]);
    ir_end(f);
    for (int i = 0; i < lanes; i++) rows[i] = ir_get(f, variables[i]);
}
