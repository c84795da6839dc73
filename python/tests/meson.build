python_tests = meson.current_source_dir()
with_package = {
  'env': test_environment + {'PYTHONPATH': meson.project_build_root() / 'python', 'OMP_NUM_THREADS': '1'},
  'depends': python_package,
}

own_tests = [python.full_path(), pytest, python_tests, '--ignore', python_tests / 'parity', '--ignore', python_tests / 'onnx', '--ignore', python_tests / 'pytorch']
test('python', find_program('run'), args: own_tests, suite: 'python', timeout: 600, kwargs: with_package)

if is_variable('standin')
  arguments = [python.full_path(), pytest, python_tests / 'test_cuda.py']
  settings = with_package['env'] + {'LD_LIBRARY_PATH': standin_path}
  test('python-cuda', find_program('run'), args: arguments, env: settings, depends: [python_package, standin], suite: 'python', timeout: 300)
endif

op_database = python_tests / 'parity' / 'test_op_database.py'
test(
  'op_database-long',
  peers_python,
  args: [pytest, op_database],
  env: with_package['env'] + {'BACKEND': 'cpu'},
  depends: python_package,
  suite: 'long',
  timeout: 3600,
)

foreach mode : ['cpu-eager', 'cpu-lazy', 'llvm-eager', 'llvm-lazy', 'others']
  selection = mode == 'others' ? 'not (cpu- or llvm- or test_dynamic.py)' : mode
  arguments = [pytest, python_tests / 'parity', '--ignore', op_database, '-k', selection]
  test('parity-' + mode, peers_python, args: arguments, suite: 'peers', timeout: 1800, kwargs: with_package)
endforeach

test(
  'random_loops-long',
  peers_python,
  args: [pytest, python_tests / 'parity' / 'test_random_loops.py'],
  env: with_package['env'] + {'TEST_SEED': '10000', 'TEST_RUNS': '200'},
  depends: python_package,
  suite: 'long',
  timeout: 3600,
)

dynamic_rows = [pytest, python_tests / 'parity' / 'test_dynamic.py']
test('parity-dynamic', peers_python, args: dynamic_rows, suite: 'peers', timeout: 1800, kwargs: with_package)
test(
  'parity-dynamic-long',
  peers_python,
  args: dynamic_rows,
  env: with_package['env'] + {'TEST_LONG': '1'},
  depends: python_package,
  suite: 'long',
  timeout: 14400,
)

onnx_tests = python_tests / 'onnx'
# A row has a name, a suite, pytest's arguments and settings. The interpreter spares the quick ones all compiling.
onnx_runs = [
  ['onnx', 'peers', [onnx_tests / 'test_nodes.py', onnx_tests / 'test_importer.py'], {'BACKEND': 'cpu'}],
  ['onnx-bert', 'peers', [onnx_tests / 'test_zoo.py', '-k', 'bert-torchscript and not False-False'], {}],
  ['onnx-long', 'long', [onnx_tests / 'test_nodes.py', onnx_tests / 'test_importer.py'], {'TEST_LONG': '1'}],
  ['onnx-runtime', 'peers', [onnx_tests / 'test_against_runtime.py', onnx_tests / 'test_control_flow.py'], {'BACKEND': 'cpu'}],
  ['onnx-runtime-long', 'long', [onnx_tests / 'test_against_runtime.py'], {}],
  ['onnx-variants', 'long', [onnx_tests / 'test_published_variants.py'], {}],
  ['onnx-zoo', 'long', [onnx_tests / 'test_zoo.py'], {}],
]
if is_variable('standin')
  on_standin = {'BACKEND': 'cuda', 'LD_LIBRARY_PATH': standin_path}
  onnx_runs += [['onnx-cuda', 'long', [onnx_tests / 'test_zoo.py', '-k', 'every_size and bert-torchscript'], on_standin]]
endif
foreach run : onnx_runs
  needed = python_package + (run[3].has_key('LD_LIBRARY_PATH') ? [standin] : [])
  test(run[0], peers_python, args: [pytest, run[2]], env: with_package['env'] + run[3], depends: needed, suite: run[1], timeout: 3600)
endforeach

pytorch_tests = python_tests / 'pytorch'
own_pytorch_tests = [pytorch_tests / 'test_backend.py', pytorch_tests / 'test_from_torch.py']
pytorch_runs = [
  ['pytorch', 'peers', own_pytorch_tests, {'BACKEND': 'cpu'}],
  ['pytorch-long', 'long', own_pytorch_tests, {'TEST_LONG': '1'}],
  ['pytorch-table', 'long', ['-s', pytorch_tests / 'test_table.py'], {'BACKEND': 'cpu'}],
  ['pytorch-ops', 'long', ['-s', pytorch_tests / 'test_backend_ops.py'], {}],
  ['pytorch-ops-dynamic', 'long', ['-s', pytorch_tests / 'test_backend_ops.py'], {'BACKEND': 'cpu', 'TEST_DYNAMIC': '1', 'TEST_SAMPLES': '1'}],
  ['pytorch-export-ops', 'long', ['-s', pytorch_tests / 'test_export_ops.py'], {'BACKEND': 'cpu'}],
  ['pytorch-models', 'long', [pytorch_tests / 'test_models.py'], {}],
]
# With a handler for its logs, PyTorch would describe every graph to it.
foreach run : pytorch_runs
  test(run[0], peers_python, args: [pytest, '-p', 'no:logging', run[2]], env: with_package['env'] + run[3], depends: python_package, suite: run[1], timeout: 7200)
endforeach

test('python-install', find_program('install'), suite: 'long', timeout: 3600, is_parallel: false)
