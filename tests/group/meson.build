party_lib = static_library('party', 'party.c', dependencies: core_deps)
foreach name : ['cuts']
  program = executable('test_' + name, 'test_@0@.c'.format(name), link_with: party_lib,
    dependencies: core_deps)
  test(name, program, env: test_env, suite: ['group', 'threads'], timeout: 600)
  threaded_tests += program
endforeach
