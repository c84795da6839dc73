sources += files(
  'analysis.c',
  'describe.c',
  'kernel.c',
)
