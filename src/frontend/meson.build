sources += files(
  'profile.c',
  'settings.c',
)

subdir('formats')
subdir('jit')
subdir('nn')
subdir('ops')
subdir('tensor')
