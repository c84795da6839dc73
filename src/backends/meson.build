sources += files(
  'backend.c',
  'disk_cache.c',
  'packing.c',
)

subdir('codegen')
subdir('cuda')
subdir('interpreter')
subdir('llvm')
