sources += files(
  'analysis.c',
  'describe.c',
  'kernel.c',
  'mask.c',
  'rows.c',
  'softmax.c',
  'verify.c',
)
