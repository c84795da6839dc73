modules = [
  '__init__.py',
  'aliasing.py',
  'attention.py',
  'backend.py',
  'composites.py',
  'decompositions.py',
  'export.py',
  'linear.py',
  'lowering.py',
  'mapped.py',
  'memory.py',
  'partition.py',
  'saving.py',
  'segment.py',
  'sizes.py',
  'support.py',
  'weights.py',
]
foreach module : assemble_python ? modules : []
  python_package += fs.copyfile(module)
endforeach
if install_python
  python.install_sources(modules, subdir: 'tarry' / '_torch')
endif

subdir('aten')
