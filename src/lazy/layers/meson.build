sources += files(
  'attention.c',
  'convolution.c',
  'dense.c',
  'descent.c',
  'loss.c',
  'nonlinear.c',
  'norm.c',
  'operand.c',
  'pooling.c',
  'random.c',
  'resample.c',
  'window.c',
)
