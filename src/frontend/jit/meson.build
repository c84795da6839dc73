sources += files(
  'automatic.c',
  'compiled_trace.c',
  'declaration.c',
  'function.c',
  'number.c',
  'graft.c',
  'match.c',
  'replay.c',
)
