sources += files(
  'compiled_trace.c',
  'function.c',
  'number.c',
  'replay.c',
)
