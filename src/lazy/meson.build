sources += files(
  'construct.c',
  'node.c',
  'op.c',
  'shape.c',
  'sym.c',
)
