sources += files(
  'activation.c',
  'arith.c',
  'einsum.c',
  'elementary.c',
  'literal.c',
  'lookup.c',
  'move.c',
  'order.c',
  'product.c',
  'promote.c',
  'reduce.c',
)
