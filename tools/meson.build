# The installed command finds the library under any prefix.
tarry_command = executable(
  'tarry',
  files('commands.c', 'main.c', 'options.c', 'run.c'),
  dependencies: tarry,
  install: true,
  install_rpath: get_option('prefix') / get_option('libdir'),
)
