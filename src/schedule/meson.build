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
  'rewrite.c',
  'transpose.c',
  'values.c',
  'work.c',
)

subdir('kernel')
