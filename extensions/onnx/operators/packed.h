/* Codes that share bytes. */
#ifndef TARRY_ONNX_OPERATORS_PACKED_H
#define TARRY_ONNX_OPERATORS_PACKED_H

#include "operator.h"

/* The fields of 1, 2, 4 or 8 bits in the u8 along the last axis. Each run of so many bytes gives the lowest field of
 * each byte, then the next field of each, and so on. */
ty_tensor *onnx_bit_fields(ty_tensor *bytes, int bits, int64_t run);

#endif
