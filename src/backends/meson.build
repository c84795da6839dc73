sources += files('backend.c', 'disk_cache.c')

subdir('cpu')
subdir('codegen')
subdir('llvm')
subdir('cuda')
