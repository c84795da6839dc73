sources += files('backend.c')

subdir('cpu')
subdir('codegen')
subdir('llvm')
subdir('cuda')
