sources += files(
  'construct.c',
  'exchange.c',
  'node.c',
  'op.c',
  'scalar.c',
  'scalar_array.c',
  'shape.c',
  'sym.c',
)

subdir('ops')
subdir('transforms')
