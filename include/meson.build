public_includes = include_directories('.')
install_subdir('tarry', install_dir: get_option('includedir'))
