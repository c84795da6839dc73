# Every rank runs the whole of ranks.c. Without Open MPI the suite is reported as skipped.
mpirun = find_program('mpirun', required: false)
if not mpi.found() or not mpirun.found()
  test('ranks', find_program('sh'), args: ['-c', 'echo "Open MPI is missing"; exit 77'], suite: 'mpi')
  subdir_done()
endif

# Open MPI keeps memory to the end that LeakSanitizer would report.
mpi_environment = test_environment + {
  'OMPI_ALLOW_RUN_AS_ROOT': '1',
  'OMPI_ALLOW_RUN_AS_ROOT_CONFIRM': '1',
  'OMPI_MCA_rmaps_base_oversubscribe': '1',
  'PRTE_MCA_rmaps_default_mapping_policy': ':oversubscribe',
  'OMPI_MCA_hwloc_base_binding_policy': 'none',
  'OMPI_MCA_mpi_yield_when_idle': '1',
  'OMPI_MCA_btl': '^tcp,openib,ofi',
  'OMPI_MCA_pml': 'ob1',
  'OMPI_MCA_oob_tcp_if_include': 'lo',
  # Open MPI 4.1's mpirun sometimes crashes while it relays its own notice of an MPI_Abort.
  'OMPI_MCA_orte_execute_quiet': '1',
  'ASAN_OPTIONS': 'detect_leaks=0',
}
ranks = executable('mpi-ranks', 'ranks.c', dependencies: [test_support, tarry_mpi])
foreach count : ['2', '3']
  test('ranks-' + count, mpirun, args: ['-n', count, ranks], suite: 'mpi', env: mpi_environment, timeout: 300)
endforeach

environment = mpi_environment + {'TEST_ELEMENTS': '2147483700'}
test('ranks-long', mpirun, args: ['-n', '2', ranks], suite: 'long', env: environment, timeout: 1200, is_parallel: false)

# Tensors on the stand-in for a GPU, which go through the host.
if is_variable('standin')
  on_standin = environment(mpi_environment + {'BACKEND': 'cuda'})
  on_standin.prepend('LD_LIBRARY_PATH', standin_path)
  foreach suite, pattern : {'mpi': 'collectives_*', 'long': '*'}
    arguments = ['-n', '2', ranks, pattern]
    test('ranks-cuda', mpirun, args: arguments, suite: suite, env: on_standin, depends: standin, timeout: 600)
  endforeach
endif

if is_variable('data_parallel')
  program = executable('mpi-data_parallel', 'data_parallel.c', data_set, dependencies: [test_support, tarry, zlib])
  programs = {'MPIRUN': mpirun.full_path(), 'CLASSIFY': classify.full_path(), 'DATA_PARALLEL': data_parallel.full_path()}
  needs = {'env': mpi_environment + programs, 'depends': [classify, data_parallel]}
  test('data_parallel', program, suite: 'mpi', timeout: 300, kwargs: needs)
endif

if build_examples.allowed() and not is_disabler(gpt2)
  program = executable('mpi-gpt2', 'gpt2.c', dependencies: [test_support, tarry])
  environment = mpi_environment + {'MPIRUN': mpirun.full_path(), 'GPT2': gpt2.full_path()}
  test('gpt2-ranks', program, suite: 'mpi', env: environment, depends: gpt2, timeout: 300)
endif
