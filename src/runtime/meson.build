sources += files(
  'cache.c',
  'device.c',
  'eager.c',
  'evaluate.c',
  'execute.c',
  'plans.c',
  'pool.c',
  'probe.c',
  'programs.c',
  'retention.c',
  'snapshot.c',
  'transfer.c',
)
