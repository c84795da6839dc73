modules = ['__init__.py', 'lr_scheduler.py', 'optimizers.py']
foreach module : modules
  fs.copyfile(module)
endforeach
if install_python
  python.install_sources(modules, subdir: 'tarry' / 'optim')
endif
