# libtarry-mpi uses only the core's public API, and the core never links MPI.
mpi = dependency('ompi-c', required: get_option('mpi'))
if not mpi.found()
  subdir_done()
endif

mpi_includes = include_directories('include')
libtarry_mpi = library(
  'tarry-mpi',
  'collectives.c',
  include_directories: mpi_includes,
  dependencies: [tarry, mpi.as_system()],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  install: true,
)
install_headers('include/tarry/mpi.h', subdir: 'tarry')

tarry_mpi = declare_dependency(
  link_with: libtarry_mpi,
  include_directories: mpi_includes,
  dependencies: [tarry, mpi.as_system()],
)
meson.override_dependency('tarry-mpi', tarry_mpi)
pkgconfig.generate(
  libtarry_mpi,
  name: 'tarry-mpi',
  description: 'Training with Tarry across processes, over MPI',
  requires: ['tarry', 'ompi-c'],
)
