sources += files(
)

subdir('ops')
subdir('nn')
subdir('io')
