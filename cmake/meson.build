# What CMake's find_package(tarry) reads.
package = configuration_data()
package.set('VERSION', meson.project_version())
package.set('LIBDIR', get_option('prefix') / get_option('libdir'))
package.set('INCLUDEDIR', get_option('prefix') / get_option('includedir'))
foreach name : ['tarry-config.cmake', 'tarry-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: package,
    format: 'cmake@',
    install_dir: get_option('libdir') / 'cmake' / 'tarry',
    install_tag: 'devel',
  )
endforeach
