sources += files(
  'arithmetic.c',
  'host.c',
  'ir.c',
  'ir_build.c',
  'ir_fold.c',
  'ir_opcodes.c',
  'ir_print.c',
  'ir_verify.c',
  'maths.c',
  'point.c',
  'region.c',
  'sizes.c',
)
