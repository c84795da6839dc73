/* Autocast: the thread's dtype, and what each public op casts its operands to under it. The casts are ordinary nodes,
 * so gradients, traces and saved functions need to know nothing of it. */
#ifndef TARRY_FRONTEND_TENSOR_AUTOCAST_H
#define TARRY_FRONTEND_TENSOR_AUTOCAST_H

#include "lazy/node.h"

/* TY_F32 while it is off. */
ty_dtype autocast_dtype(void);
void autocast_set(ty_dtype dtype);
/* x as the op of that name is to take it. */
node *autocast_operand(const char *op_name, node *x);

#endif
