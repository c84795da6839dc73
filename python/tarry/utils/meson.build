modules = ['__init__.py', 'data.py']
foreach module : modules
  fs.copyfile(module)
endforeach
if install_python
  python.install_sources(modules, subdir: 'tarry' / 'utils')
endif
