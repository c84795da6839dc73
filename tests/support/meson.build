support_sources = files('differences.c', 'failing.c', 'fence.c', 'process.c', 'random_recipes.c', 'random_steps.c', 'runner.c', 'scratch.c', 'support.c', 'transformer.c')
libsupport = static_library('support', support_sources, include_directories: public_includes, dependencies: cmocka)
test_support = declare_dependency(link_with: libsupport, include_directories: '.', dependencies: [cmocka, libm, threads])
