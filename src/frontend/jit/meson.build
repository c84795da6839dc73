sources += files(
  'compiled_trace.c',
  'function.c',
  'number.c',
  'graft.c',
  'match.c',
  'replay.c',
)
