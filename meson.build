project(
  'tarry',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=3'],
)

cc = meson.get_compiler('c')
pkgconfig = import('pkgconfig')

# Every operation rounds as written: the compiler may not fuse a product into a sum.
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', language: 'c')
add_project_arguments(
  cc.get_supported_arguments(
    '-fno-math-errno',
    '-fno-trapping-math',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wformat-security',
    '-Wundef',
    '-Wvla',
    '-Wno-overlength-strings',
  ),
  language: 'c',
)

libm = cc.find_library('m', required: false)
threads = dependency('threads')

subdir('include')
subdir('src')

meson.override_dependency('tarry', tarry)
pkgconfig.generate(
  libtarry,
  name: 'tarry',
  description: 'A lazy tensor compiler',
  libraries_private: library_dependencies,
)

subdir('cmake')
# Those that the Python package has too add their header and their objects to this.
extensions = []
subdir('extensions/mpi')
subdir('extensions/onnx')
subdir('extensions/text')

if not meson.is_subproject()
  subdir('tools')
endif

# A project that embeds this one builds only the library, unless it asks for more.
build_examples = get_option('examples').disable_auto_if(meson.is_subproject())
build_bench = get_option('bench').disable_auto_if(meson.is_subproject())
cmocka = dependency('cmocka', required: get_option('tests').disable_auto_if(meson.is_subproject()))

# Lets the examples and the benchmark run alone or under mpirun.
launch = declare_dependency(
  sources: files('examples/launch.c'),
  include_directories: 'examples',
  compile_args: mpi.found() ? ['-DHAVE_MPI'] : [],
  dependencies: mpi.found() ? tarry_mpi : tarry,
)

if build_examples.allowed()
  subdir('examples')
endif
if build_bench.allowed()
  subdir('bench')
endif
# An interpreter that was built without sanitizers cannot load a module that has them.
build_python = get_option('python').disable_auto_if(meson.is_subproject() or get_option('b_sanitize') != 'none')
python = import('python').find_installation('python3', required: build_python, pure: false)
python_headers = python.found() ? python.dependency(version: '>=3.10', required: build_python) : python
if python_headers.found()
  subdir('python')
endif
if cmocka.found()
  subdir('tests')
endif
if cmocka.found() and python_headers.found()
  subdir('python/tests')
endif

summary({'llvm': have_llvm, 'cuda': have_cuda, 'mpi': mpi.found(), 'text': have_text}, bool_yn: true)
summary({'python': python_headers.found(), 'tests': cmocka.found()}, bool_yn: true)
