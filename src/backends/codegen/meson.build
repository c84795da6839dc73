sources += files(
  'arithmetic.c',
  'contraction.c',
  'contraction_plan.c',
  'ir.c',
  'ir_build.c',
  'ir_fold.c',
  'lower.c',
  'map.c',
  'maths.c',
  'ordered.c',
  'partials.c',
  'point.c',
  'reduce.c',
  'region.c',
  'rows.c',
  'survey.c',
)

subdir('gpu')
