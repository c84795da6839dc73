sources += files(
  'construct.c',
  'exchange.c',
  'node.c',
  'op.c',
  'shape.c',
  'sym.c',
)

subdir('ops')
subdir('transforms')
