# Only the toolkit's headers are needed here: the driver and NVRTC are opened at run time.
have_cuda = false
cuda_headers = declare_dependency()
if get_option('cuda').allowed()
  cuda_toolkit = dependency('cuda', required: false, include_type: 'system')
  if cuda_toolkit.found()
    cuda_headers = cuda_toolkit.partial_dependency(compile_args: true, includes: true)
  endif
  have_cuda = cc.has_header('cuda.h', dependencies: cuda_headers) and cc.has_header('nvrtc.h', dependencies: cuda_headers)
endif
get_option('cuda').require(have_cuda, error_message: 'cuda.h and nvrtc.h were not found; set CUDA_PATH to the toolkit')

if have_cuda
  library_headers += cuda_headers
  sources += files(
    'builtins.c',
    'context.c',
    'cuda.c',
    'expression.c',
    'gate.c',
    'interop.c',
    'knobs.c',
    'launch_graph.c',
    'libraries.c',
    'prelude.c',
    'print.c',
    'print_warpgroup.c',
    'program.c',
    'staging.c',
  )
else
  sources += files('absent.c')
endif
