sources += files(
  'gradient.c',
  'gradient_rules.c',
  'gradient_sum.c',
)
