sources += files(
  'arithmetic.c',
  'band.c',
  'contraction.c',
  'contraction_plan.c',
  'ir.c',
  'ir_build.c',
  'ir_fold.c',
  'lookahead.c',
  'lower.c',
  'map.c',
  'maths.c',
  'merge.c',
  'ordered.c',
  'partials.c',
  'point.c',
  'reduce.c',
  'region.c',
  'rows.c',
  'survey.c',
  'tile.c',
)

subdir('gpu')
