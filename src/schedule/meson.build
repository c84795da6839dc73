sources += files(
  'bins.c',
  'cut.c',
  'dag.c',
  'emit.c',
  'fuse.c',
  'graph.c',
  'index.c',
  'lower.c',
  'order.c',
  'plan.c',
  'values.c',
  'work.c',
)

subdir('kernel')
