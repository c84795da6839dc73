sources += files(
  'cursor.c',
  'fold.c',
  'interpreter.c',
  'stage.c',
)
