sources += files(
  'builder.c',
  'contract.c',
  'engine.c',
  'formula.c',
  'lower.c',
  'map.c',
  'product.c',
  'reduce.c',
  'rows.c',
  'running.c',
  'site.c',
)
