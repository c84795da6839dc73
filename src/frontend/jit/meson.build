sources += files(
  'automatic.c',
  'compiled_trace.c',
  'function.c',
  'number.c',
  'replay.c',
)
