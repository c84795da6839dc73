# Each folder adds to these. `library_headers` are dependencies that are compiled against but not linked.
sources = []
library_dependencies = [libm, threads, dependency('dl')]
library_headers = []
config = configuration_data()
config.set_quoted('TARRY_VERSION', meson.project_version())

subdir('base')
subdir('lazy')
subdir('schedule')
subdir('backends')
subdir('runtime')
subdir('frontend')

configure_file(output: 'config.h', configuration: config)
private_includes = [public_includes, include_directories('.')]

# GCC inlines only as much as at -O2, which saves 5% of the library's size for about 2% of the scheduler's speed.
code_args = ['-fno-semantic-interposition', '-fno-plt', '--param=max-inline-insns-auto=15']

# The sources are compiled once, into this archive. Tests of the inner layers link it directly. A switch over the ops,
# the dtypes or the backends that has no default must name them all, so one that is forgotten fails every build.
libinternal = static_library(
  'tarry-internal',
  sources,
  include_directories: private_includes,
  dependencies: library_dependencies + library_headers,
  c_args: cc.get_supported_arguments(code_args, '-Werror=switch'),
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
tarry_internal = declare_dependency(
  link_with: libinternal,
  include_directories: private_includes,
  dependencies: library_dependencies + library_headers,
)

# Worker threads and fork handlers run the library's code, so dlclose must leave it mapped.
libtarry = shared_library(
  'tarry',
  link_whole: libinternal,
  dependencies: library_dependencies,
  link_args: cc.get_supported_link_arguments('-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions'),
  version: meson.project_version(),
  install: true,
)

# An archive's hidden names still clash with those of the program that links it. Joined into one object, they can be
# made local, which leaves only the ty_ names.
join_archive = [cc.cmd_array(), '-r', '-nostdlib', '-Wl,--whole-archive', '@INPUT@', '-o', '@OUTPUT@']
localize_hidden = [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@']
joined = custom_target(input: libinternal, output: 'tarry-joined.o', command: join_archive)
localised = custom_target(input: joined, output: 'tarry.o', command: localize_hidden)
libtarry_static = static_library('tarry', localised, pic: true, install: true)

tarry_shared = declare_dependency(link_with: libtarry, include_directories: public_includes)
tarry_static = declare_dependency(
  link_with: libtarry_static,
  include_directories: public_includes,
  dependencies: library_dependencies,
)
tarry = get_option('default_library') == 'static' ? tarry_static : tarry_shared
