# The library inside someone else's process: docs/embedding.md. Each runs once, on the default backend.
guest_kit = static_library('guest', 'guest.c', dependencies: [test_support, tarry])

foreach name : ['kernel_cache', 'process', 'saves', 'threads']
  program = executable(name, name + '.c', link_with: guest_kit, dependencies: [test_support, tarry, dependency('dl')])
  test(name, program, suite: 'guest', env: test_environment, timeout: 300)
endforeach
