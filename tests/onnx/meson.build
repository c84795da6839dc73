with_proto = declare_dependency(
  link_with: static_library('proto', 'proto.c', dependencies: [test_support, tarry]),
  dependencies: test_support,
)

program = executable(
  'onnx-reader',
  'reader.c',
  dependencies: [with_proto, onnx_static, tarry_static],
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=strcmp,--wrap=strncmp,--wrap=memcmp',
)
on_interpreter = test_environment + {'BACKEND': 'cpu', 'TARRY_THREADS': '1'}
test('onnx-reader', program, suite: 'unit', env: on_interpreter, timeout: 300)
test('onnx-reader-long', program, args: 'loading_*', suite: 'long', env: on_interpreter + {'TEST_NODES': '64000'}, timeout: 300)

if is_variable('tarry_command')
  program = executable('onnx-command', 'command.c', dependencies: [with_proto, tarry, jansson])
  test('onnx-command', program, suite: 'examples', env: saved_settings, depends: tarry_command, timeout: 300)
endif

if build_examples.allowed() and have_text and stb.found()
  with_examples = {'env': saved_settings + {'EXAMPLES': meson.project_build_root() / 'examples'}, 'depends': onnx_programs}
  program = executable('onnx-examples', 'examples.c', dependencies: [with_proto, tarry, stb.as_system()])
  test('onnx-examples', program, suite: 'examples', timeout: 300, kwargs: with_examples)
  arguments = [pytest, files('test_examples.py')]
  test('onnx-examples-long', peers_python, args: arguments, suite: 'long', timeout: 3600, kwargs: with_examples)
endif
