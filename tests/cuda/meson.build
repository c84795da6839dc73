# The suite `cuda` runs the real NVRTC's output on a stand-in for the driver.
nvrtc = have_cuda ? dependency('cuda', modules: 'nvrtc', required: false) : dependency('', required: false)
if not nvrtc.found()
  test('cuda', find_program('sh'), args: ['-c', 'echo "needs the CUDA toolkit, with NVRTC"; exit 77'], suite: 'cuda')
  subdir_done()
endif

# It is never installed, and is built for the speed of this machine. It checks each access of a kernel itself.
standin = shared_library(
  'cuda',
  files(
    'driver/collectives.c',
    'driver/context.c',
    'driver/convert.c',
    'driver/copies.c',
    'driver/cubin.c',
    'driver/decode.c',
    'driver/fault.c',
    'driver/floats.c',
    'driver/graph.c',
    'driver/integers.c',
    'driver/launch.c',
    'driver/lexer.c',
    'driver/machine.c',
    'driver/memory.c',
    'driver/moves.c',
    'driver/parser.c',
    'driver/streams.c',
    'driver/warpgroups.c',
  ),
  soversion: 1,
  dependencies: [cuda_headers, libm, threads],
  c_args: cc.get_supported_arguments('-march=native', '-frounding-math', '-fno-semantic-interposition', '-fno-sanitize=all'),
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'driver' / 'exports.map',
  override_options: ['optimization=3'],
)

program = executable(
  'standin',
  'standin.c',
  link_with: standin,
  dependencies: [test_support, cuda_headers, nvrtc.partial_dependency(link_args: true)],
)
test('cuda-standin', program, suite: 'cuda', timeout: 300)

standin_path = meson.current_build_dir()
emulated = test_environment + {'BACKEND': 'cuda'}
programs = {}

# These build kernels by hand. The first two are shared with the CPU's lowering.
foreach name, source : {'arithmetic': '../unit/arithmetic.c', 'lowering': '../unit/lowering.c', 'schedules': 'schedules.c', 'warpgroups': 'warpgroups.c'}
  test_sources = [source, '../support/kernels.c', 'kernels_cuda.c', 'counts.c']
  programs += {name: executable(name, test_sources, dependencies: [test_support, tarry_internal])}
endforeach
foreach name : ['checks', 'flash', 'half_steps', 'models', 'quantized_products', 'runtime', 'sequence_layers', 'sharing', 'sorting', 'staging', 'tensor_cores', 'tuner']
  dependencies = [test_support, tarry, cuda_headers, dependency('dl')]
  programs += {name: executable(name, name + '.c', 'counts.c', dependencies: dependencies)}
endforeach

# What scripts/gpu-check runs on a GPU.
on_gpu = []
foreach name, _ : programs
  on_gpu += 'cuda' / name
endforeach
foreach name, program : api_programs
  programs += {name: program}
  on_gpu += 'api-' + name
endforeach
foreach name, program : node_programs
  programs += {name: program}
  on_gpu += 'unit-' + name
endforeach
configure_file(output: 'programs.txt', command: ['printf', '%s\\n', on_gpu], capture: true)

# NVRTC takes 50 ms a kernel, so the suite `cuda` has these, with their settings, and `long` has the rest.
quick = {
  'arithmetic': {},
  'checks': {},
  'creation': {},
  'elementwise': {},
  'flash': {},
  'indexing': {},
  'models': {},
  'movement': {},
  'ops': {},
  'portable_attention': {},
  'quantized_products': {},
  'random_graphs': {'TEST_RUNS': '20'},
  'random_transforms': {'TEST_RUNS': '4'},
  'reduction': {},
  'runtime': {'TARRY_CUDA_DEVICE': '1'},
  'scans': {},
  'schedules': {},
  'sequence_layers': {},
  'sharing': {},
  'sorting': {},
  'staging': {},
  'tensor_cores': {},
  'tuner': {},
  'warpgroups': {'STANDIN_ARCH': '90'},
}
runs = []
foreach name, program : programs
  runs += [[name, name in quick ? 'cuda' : 'long', program, quick.get(name, {})]]
endforeach
runs += [['every_quantised_type', 'long', programs['quantized_products'], {'TEST_ALL_TYPES': '1'}]]
runs += [['a_million_values', 'long', programs['sorting'], {'TEST_VALUES': '1000000'}]]
runs += [['many_random_graphs', 'long', programs['random_graphs'], {'TEST_SEED': '100', 'TEST_RUNS': '300'}]]
foreach arch : ['75', '90']
  foreach name : ['flash', 'models', 'schedules', 'tuner']
    runs += [[name + '-sm_' + arch, 'long', programs[name], {'STANDIN_ARCH': arch}]]
  endforeach
endforeach

foreach run : runs
  settings = environment(emulated + run[3])
  settings.prepend('LD_LIBRARY_PATH', standin_path)
  test('cuda-' + run[0], run[2], suite: run[1], env: settings, depends: standin, timeout: 1800)
endforeach

# This one opens the stand-in itself, so that it can also go without a driver.
program = executable('errors', 'errors.c', 'counts.c', dependencies: [test_support, tarry, dependency('dl')])
test('cuda-errors', program, suite: 'cuda', env: test_environment + {'TEST_STANDIN': standin.full_path()}, depends: standin)

# Kernels at sizes that fill a GPU are compiled and checked, but not run.
dry = emulated + {
  'MALLOC_PERTURB_': '0', # which would touch the gigabytes that a dry run leaves alone
  'STANDIN_DRY': '1',
  'STANDIN_MEMORY': '80000000000',
  'STANDIN_PROCESSORS': '108',
  'STANDIN_REFUSE_SPILLS': '1',
}
program = executable('full_size', 'full_size.c', 'counts.c', dependencies: [test_support, tarry, dependency('dl')])
foreach arch : ['75', '80', '90', '100']
  settings = environment(dry + {'STANDIN_ARCH': arch})
  settings.prepend('LD_LIBRARY_PATH', standin_path)
  test('cuda-full_size-sm_' + arch, program, suite: 'long', env: settings, depends: standin, timeout: 1800)
  if arch == '80'
    test('cuda-full_size', program, args: 'a_million_*', suite: 'cuda', env: settings, depends: standin, timeout: 300)
  endif
endforeach

if is_variable('tarry_bench')
  large = ['square:8192,2', 'square:8192,1', 'attend:8,12,1024,64,2,1', 'attend:4,16,4096,128,1,1', 'train:8,1024']
  foreach arch : ['75', '80', '90', '100']
    foreach name, choice : {'': [], '-large': ['--only', large], '-tf32': ['--only', 'square:8192,0', 'train:8,1024']}
      if name == '-tf32' and arch == '75'
        continue
      endif
      settings = environment(dry + {'STANDIN_ARCH': arch, 'TARRY_TF32': name == '-tf32' ? '1' : '0'})
      settings.prepend('LD_LIBRARY_PATH', standin_path)
      arguments = ['--seconds', '0.001', choice]
      title = 'cuda-bench@0@-sm_@1@'.format(name, arch)
      test(title, tarry_bench, args: arguments, suite: 'long', env: settings, depends: standin, timeout: 1800)
    endforeach
  endforeach
endif
