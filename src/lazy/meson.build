sources += files(
  'attributes.c',
  'construct.c',
  'exchange.c',
  'node.c',
  'op.c',
  'rebuild.c',
  'scalar.c',
  'scalar_array.c',
  'shape.c',
  'sym.c',
)

subdir('ops')
subdir('transforms')
