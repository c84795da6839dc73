sources += files(
  'compiled_trace.c',
  'function.c',
  'replay.c',
)
