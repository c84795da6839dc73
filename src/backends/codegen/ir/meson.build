sources += files(
  'arithmetic.c',
  'ir.c',
  'ir_build.c',
  'ir_fold.c',
  'maths.c',
  'point.c',
  'region.c',
)
