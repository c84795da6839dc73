modules = [
  '__init__.py',
  '_sampling.py',
  'compiled.py',
  'containers.py',
  'functional.py',
  'init.py',
  'layers.py',
  'module.py',
  'recurrent.py',
  'stateless.py',
  'transformer.py',
  'utils.py',
]
foreach module : assemble_python ? modules : []
  python_package += fs.copyfile(module)
endforeach
if install_python
  python.install_sources(modules, subdir: 'tarry' / 'nn')
endif
