sources += files(
  'function.c',
  'recording.c',
  'replay.c',
  'trace.c',
)
