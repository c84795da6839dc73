sources += files(
  'batch.c',
  'batch_control.c',
  'batch_rules.c',
  'control_dependence.c',
  'control_gradient.c',
  'gradient.c',
  'gradient_rules.c',
  'gradient_sum.c',
  'tangent.c',
  'tangent_rules.c',
)
