sources += files(
  'construct.c',
  'gradient.c',
  'gradient_rules.c',
  'gradient_sum.c',
  'exchange.c',
  'node.c',
  'op.c',
  'shape.c',
  'sym.c',
)

subdir('composite')

subdir('layers')
