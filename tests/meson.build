# unit/NAME.c tests inner layers, and runs once.
unit_tests = [
  'base',
  'index',
  'interpreter',
  'loop_ir',
  'nodes',
  'pool',
  'scalar',
  'schedule',
  'size_table',
  'workers',
]

# api/NAME.c uses the public API alone. It runs on every host backend, with the shortcut for tiny ops on and off.
api_tests = [
  'aliasing',
  'attention',
  'autograd',
  'automatic_axes',
  'bad_input',
  'cancel',
  'checkpoint',
  'composites',
  'control',
  'copies',
  'creation',
  'declarations',
  'descriptors',
  'dynamic_ops',
  'dynamic_shapes',
  'elementwise',
  'evaluation',
  'format',
  'functional',
  'functions',
  'fusion',
  'gguf',
  'gradient_edges',
  'gradients',
  'groups',
  'growables',
  'handles',
  'indexing',
  'kept',
  'layer_gradients',
  'messages',
  'mixed_precision',
  'modules',
  'movement',
  'narrow_storage',
  'npy',
  'operands',
  'optimizers',
  'order',
  'out_of_memory',
  'out_of_memory_once',
  'pending_memory',
  'portable_attention',
  'quantized',
  'random',
  'random_dynamic',
  'random_graphs',
  'random_layers',
  'random_networks',
  'random_transforms',
  'random_writes',
  'rebinding',
  'recomputation',
  'reduction',
  'regressions',
  'rules',
  'safetensors',
  'sampling',
  'scale',
  'sequences',
  'sizes',
  'spatial',
  'transforms',
  'variants',
  'winograd',
]

# long/NAME.c uses the public API and takes minutes. It runs once, in `meson test --suite long`.
long_tests = [
  'accuracy',
  'attention_memory',
  'flat_memory',
  'huge',
]

# Tests in the suite `peers` compare with other libraries. They run through this, and only when they are asked for.
peers_python = find_program('../scripts/peers')

# A timeout is only there to end a test that hangs, so it allows for a slow and busy machine.
add_test_setup('default', exclude_suites: ['long', 'peers'], timeout_multiplier: 4, is_default: true)

host_backends = have_llvm ? ['cpu', 'llvm'] : ['cpu']
test_environment = {
  'TARRY_CACHE_DIR': meson.current_build_dir() / 'kernel-cache',
  'TARRY_VERIFY': '1',
  'TEST_SOURCE_DIR': meson.current_source_dir(),
}

subdir('support')

foreach name : unit_tests
  program = executable('unit-' + name, 'unit' / name + '.c', dependencies: [test_support, tarry_internal])
  test(name, program, suite: 'unit', env: test_environment, timeout: 300)
endforeach

# These build nodes by hand, and run them on every backend.
node_programs = {}
foreach name : ['ops', 'scans']
  program = executable('unit-' + name, 'unit' / name + '.c', dependencies: [test_support, tarry_internal])
  node_programs += {name: program}
  foreach backend : host_backends
    environment = test_environment + {'BACKEND': backend, 'TARRY_EAGER': '0'}
    test('-'.join(name, backend), program, suite: backend, env: environment, timeout: 300)
  endforeach
endforeach

program = executable('unit-kernel', 'unit/kernel.c', 'support/kernels.c', dependencies: [test_support, tarry_internal])
test('kernel', program, suite: 'unit', env: test_environment, timeout: 300)

# These build kernels by hand, and run them with the vectors of every CPU.
foreach name : have_llvm ? ['arithmetic', 'lowering'] : []
  test_sources = ['unit' / name + '.c', 'support/kernels.c', 'support/kernels_llvm.c']
  program = executable('unit-' + name, test_sources, dependencies: [test_support, tarry_internal])
  test(name, program, suite: 'unit', env: test_environment, timeout: 300)
  if name == 'lowering'
    test('lowering-long', program, suite: 'long', env: test_environment + {'TEST_RUNS': '300'}, timeout: 3600)
  endif
endforeach

if have_llvm
  program = executable('unit-sizes', 'unit/sizes.c', dependencies: [test_support, tarry_internal])
  test('sizes', program, suite: 'unit', env: test_environment, timeout: 300)

  program = executable('unit-knobs', 'unit/knobs.c', dependencies: [test_support, tarry_internal])
  test('knobs', program, suite: 'unit', env: test_environment)

  program = executable('unit-host_cpu', 'unit/host_cpu.c', dependencies: [test_support, tarry_internal])
  test('host_cpu', program, suite: 'unit', env: test_environment)

  test_sources = ['unit/tunings.c', 'unit/lowering.c', 'support/kernels.c']
  program = executable('unit-tunings', test_sources, dependencies: [test_support, tarry_internal])
  test('tunings', program, suite: 'unit', env: test_environment, timeout: 300)
endif

if is_variable('short_examples')
  environment = test_environment + {'EXAMPLES': meson.project_build_root() / 'examples'}
  program = executable('example-short', 'examples/short.c', dependencies: [test_support, tarry])
  test('short', program, suite: 'examples', env: environment, depends: short_examples)
endif

api_programs = {}
foreach name : api_tests
  program = executable('api-' + name, 'api' / name + '.c', dependencies: [test_support, tarry])
  api_programs += {name: program}
endforeach

# One mode runs after the other, and so finds most of its kernels in the cache. Sanitizers make a test six times as
# slow, so under them each backend takes one mode.
skipped_modes = get_option('b_sanitize') != 'none' and have_llvm ? ['cpu-eager', 'llvm-lazy'] : []
foreach mode, eager : {'eager': '1', 'lazy': '0'}
  foreach name, program : api_programs
    foreach backend : host_backends
      if backend + '-' + mode in skipped_modes
        continue
      endif
      # Each thread has a workspace, so the tests' bounds on memory hold only for a known number of them.
      environment = test_environment + {'BACKEND': backend, 'TARRY_EAGER': eager, 'TARRY_THREADS': '2'}
      test('-'.join(name, backend, mode), program, suite: backend, env: environment, timeout: 300)
    endforeach
  endforeach
endforeach

# Other vector widths get other loops, so the random graphs also run as compiled for lesser CPUs.
lesser_cpus = []
if have_llvm and host_machine.cpu_family() == 'x86_64' and not meson.is_cross_build()
  has_avx512 = cc.run('int main(void) { return !__builtin_cpu_supports("avx512f"); }').returncode() == 0
  lesser_cpus = has_avx512 ? ['x86-64', 'x86-64-v3'] : ['x86-64']
endif
foreach cpu : lesser_cpus
  environment = test_environment + {'BACKEND': 'llvm', 'TARRY_CPU': cpu, 'TEST_SEED': '6000'}
  test('random_graphs-' + cpu, api_programs['random_graphs'], suite: 'llvm', env: environment, timeout: 300)
  test('quantized-' + cpu, api_programs['quantized'], suite: 'llvm', env: environment, timeout: 300)
endforeach

foreach name, environment : {
  'control': {'BACKEND': 'cpu', 'TEST_SEED': '10000', 'TEST_RUNS': '5000'},
  'random_dynamic': {'TEST_SEED': '10000', 'TEST_RUNS': '1000'},
  'random_graphs': {'TEST_SEED': '10000', 'TEST_RUNS': '5000'},
  'random_transforms': {'TEST_SEED': '10000', 'TEST_RUNS': '1000'},
  'random_writes': {'TEST_SEED': '10000', 'TEST_RUNS': '1000'},
  'scale': {'TEST_CHAIN': '300000'},
}
  test(name + '-long', api_programs[name], suite: 'long', env: test_environment + environment, timeout: 3600)
endforeach

foreach name : long_tests
  program = executable('long-' + name, 'long' / name + '.c', dependencies: [test_support, tarry])
  test(name, program, suite: 'long', env: test_environment, timeout: 3600, is_parallel: false)
endforeach

test('exports', find_program('exports.sh'), args: [libtarry, libtarry_static], suite: 'unit')
test('install', find_program('install/check.sh'), suite: 'long', timeout: 3600, is_parallel: false)

if is_variable('classify')
  data_set = files('examples/data_set.c')
  environment = test_environment + {'CLASSIFY': classify.full_path()}
  foreach suite, timeout : {'examples': 300, 'long': 3600}
    test_sources = [suite / 'classify.c', data_set]
    program = executable(suite + '-classify', test_sources, dependencies: [test_support, tarry, zlib])
    test('classify', program, suite: suite, env: environment, depends: classify, timeout: timeout)
  endforeach
endif

pytest = ['-m', 'pytest', '-q', '-p', 'no:cacheprovider']
convert = executable('peers-convert', 'peers/convert.c', dependencies: tarry)
test(
  'files',
  peers_python,
  args: [pytest, files('peers/test_files.py')],
  env: test_environment + {'CONVERT': convert.full_path()},
  depends: convert,
  suite: 'peers',
  timeout: 600,
)

if python_headers.found()
  with_package = test_environment + {'PYTHONPATH': meson.project_build_root() / 'python'}
  arguments = [pytest, files('peers/test_gguf.py')]
  test('gguf-peers', peers_python, args: arguments, env: with_package, depends: python_package, suite: 'peers')
endif

if build_examples.allowed() and not is_disabler(gpt2)
  with_gpt2 = {'env': test_environment + {'GPT2': gpt2.full_path()}, 'depends': gpt2}
  program = executable('example-gpt2', 'examples/gpt2.c', dependencies: [test_support, tarry])
  test('gpt2', program, suite: 'examples', timeout: 600, kwargs: with_gpt2)
  foreach suite, file : {'peers': 'peers/test_gpt2.py', 'long': 'peers/test_gpt2_published.py'}
    test('gpt2-' + suite, peers_python, args: [pytest, files(file)], suite: suite, timeout: 3600, kwargs: with_gpt2)
  endforeach

  # Tiny models take longer to compile than to interpret. saved/llama.c and the suite `long` run on llvm.
  with_llama = test_environment + {'LLAMA': llama.full_path()}
  interpreted = {'env': with_llama + {'BACKEND': 'cpu'}, 'depends': llama, 'timeout': 600}
  tiny_llama = files('examples/tiny_llama.c')
  program = executable('example-llama', 'examples/llama.c', tiny_llama, dependencies: [test_support, tarry])
  test('llama', program, suite: 'examples', kwargs: interpreted)
  test('llama-peers', peers_python, args: [pytest, files('peers/test_llama.py')], suite: 'peers', kwargs: interpreted)
  compiled = {'env': with_llama, 'depends': llama, 'timeout': 3600, 'is_parallel': false}
  foreach name, file : {'compiled': 'peers/test_llama.py', 'published': 'peers/test_llama_published.py'}
    test('llama-' + name, peers_python, args: [pytest, files(file)], suite: 'long', kwargs: compiled)
  endforeach
endif

subdir('cuda')
subdir('guarded')
subdir('guest')
subdir('fuzz')
subdir('saved')
subdir('mpi')
subdir('onnx')
subdir('text')
subdir('docs')
