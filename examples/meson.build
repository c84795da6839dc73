# Each example is one executable on the public API.

zlib = dependency('zlib', required: get_option('examples'))
if zlib.found()
  fashion = files('fashion/fashion.c', 'fashion/idx.c', 'fashion/progress.c')
  classify = executable('classify', 'classify.c', fashion, dependencies: [tarry, zlib])
endif
