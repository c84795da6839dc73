# A user's Meson project, which finds Tarry installed or as a subproject. It is no part of Tarry's own build.
project('train', 'c', 'cpp', default_options: ['buildtype=release', 'cpp_std=c++17'])

tarry = dependency('tarry', static: get_option('default_library') == 'static')
foreach language : ['c', 'cpp']
  executable('train-@0@-@1@'.format(language, get_option('default_library')), 'train.' + language, dependencies: tarry)
endforeach
