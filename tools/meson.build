# The installed command finds the library under any prefix.
tarry_command = executable(
  'tarry',
  files('bench.c', 'commands.c', 'example.c', 'load.c', 'main.c', 'options.c', 'run.c'),
  dependencies: tarry_onnx,
  install: true,
  install_rpath: get_option('prefix') / get_option('libdir'),
)
