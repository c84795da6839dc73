sources += files(
  'backward.c',
  'call.c',
  'cell.c',
  'custom_gradient.c',
  'data.c',
  'format.c',
  'function.c',
  'group.c',
  'growable.c',
  'handle.c',
  'leaves.c',
  'pinned.c',
  'properties.c',
  'recording.c',
  'replay.c',
  'replicas.c',
  'scope.c',
  'settings.c',
  'tensor.c',
  'trace.c',
  'write.c',
)

subdir('ops')
subdir('nn')
subdir('io')
