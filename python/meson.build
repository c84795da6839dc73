# The package is assembled in the build folder, where the tests import it. It is installed only if it is asked for, as
# pyproject.toml does.
fs = import('fs')
install_python = get_option('python').enabled()

subdir('tarry')
