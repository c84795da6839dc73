sources += files(
  'control_gradient.c',
  'gradient.c',
  'gradient_rules.c',
  'gradient_sum.c',
)
