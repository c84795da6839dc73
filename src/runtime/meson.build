sources += files(
  'device.c',
  'pool.c',
)
