# The suite `cuda` runs the real NVRTC's output on a stand-in for the driver.
nvrtc = have_cuda ? dependency('cuda', modules: 'nvrtc', required: false) : dependency('', required: false)
if not nvrtc.found()
  test('cuda', find_program('sh'), args: ['-c', 'echo "needs the CUDA toolkit, with NVRTC"; exit 77'], suite: 'cuda')
  subdir_done()
endif

# It is never installed, and is built for the speed of this machine.
standin = shared_library(
  'cuda',
  files(
    'driver/collectives.c',
    'driver/context.c',
    'driver/convert.c',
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
  ),
  soversion: 1,
  dependencies: [cuda_headers, libm, threads],
  c_args: cc.get_supported_arguments('-march=native', '-frounding-math', '-fno-semantic-interposition'),
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'driver' / 'exports.map',
  override_options: ['optimization=3'],
)

program = executable(
  'standin',
  'standin.c',
  link_with: standin,
  dependencies: [test_support, cuda_headers, nvrtc.partial_dependency(link_args: true)],
)
test('standin', program, suite: 'cuda', timeout: 300)

emulated = test_environment + {'BACKEND': 'cuda', 'LD_LIBRARY_PATH': meson.current_build_dir()}

# The kernels that are written by hand for the CPU's lowering.
foreach name : ['arithmetic', 'lowering']
  program = executable(
    name,
    ['..' / 'unit' / name + '.c', '..' / 'kernels.c', 'kernels_cuda.c'],
    dependencies: [test_support, tarry_internal],
  )
  test(name, program, suite: 'cuda', env: emulated, depends: standin, timeout: 900)
endforeach

schedules = executable(
  'schedules',
  ['schedules.c', 'counts.c', '..' / 'kernels.c', 'kernels_cuda.c'],
  dependencies: [test_support, tarry_internal],
)
foreach name : ['errors', 'models', 'runtime']
  executable(name, name + '.c', 'counts.c', dependencies: [test_support, tarry, cuda_headers, dependency('dl')])
endforeach
