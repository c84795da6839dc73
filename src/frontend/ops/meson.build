sources += files(
  'backward.c',
  'creation.c',
  'custom_gradient.c',
  'elementwise.c',
  'gather.c',
  'masks.c',
  'movement.c',
  'operands.c',
  'ranges.c',
  'reduction.c',
  'subscript.c',
  'views.c',
)
