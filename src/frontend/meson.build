sources += files(
  'format.c',
)

subdir('ops')
subdir('nn')
subdir('io')
