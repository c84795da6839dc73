# The library inside someone else's process: docs/guide/embedding.md. Each runs once, on the default backend.
guest_kit = static_library('guest', 'guest.c', dependencies: [test_support, tarry])

foreach name : ['dead_handles', 'json', 'kernel_cache', 'process', 'saves', 'threads']
  program = executable(name, name + '.c', link_with: guest_kit, dependencies: [test_support, tarry, dependency('dl'), dependency('jansson')])
  test(name, program, suite: 'guest', env: test_environment, timeout: 300)
endforeach

wraps = '-Wl,--wrap=strncmp,--wrap=table_insert'
program = executable('scaling', 'scaling.c', link_args: wraps, dependencies: [test_support, tarry_internal])
test('scaling', program, suite: 'guest', env: test_environment, timeout: 300)

# One thread, so that the allocations come in one order.
program = executable(
  'out_of_memory',
  'cold.c',
  objects: api_programs['out_of_memory'].extract_all_objects(recursive: false),
  link_args: '-Wl,--wrap=cache_add,--wrap=cache_intern',
  dependencies: [test_support, tarry_internal],
)
environment = test_environment + {'TARRY_THREADS': '1'}
test('out_of_memory-cold', program, suite: 'guest', env: environment + {'TEST_COLD': '29'}, timeout: 300)
foreach backend : host_backends
  each = environment + {'BACKEND': backend, 'TEST_COLD': '1'}
  test('out_of_memory-cold-' + backend, program, suite: 'long', env: each, timeout: 3600)
endforeach

if have_llvm and get_option('b_sanitize') == 'none'
  test('static_llvm', find_program('static_llvm.sh'), args: libtarry, suite: 'long', timeout: 600)
endif
