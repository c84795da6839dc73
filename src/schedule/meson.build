sources += files(
  'bins.c',
  'checks.c',
  'cut.c',
  'dag.c',
  'emit.c',
  'fuse.c',
  'graph.c',
  'index.c',
  'lower.c',
  'narrow.c',
  'once.c',
  'order.c',
  'pipeline.c',
  'plan.c',
  'rewrite.c',
  'size_class.c',
  'transpose.c',
  'values.c',
  'verify.c',
  'work.c',
)

subdir('kernel')
