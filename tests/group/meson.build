party_lib = static_library('party', 'party.c', dependencies: core_deps)
foreach name : ['cuts', 'meeting']
  program = executable('test_' + name, 'test_@0@.c'.format(name), link_with: party_lib,
    dependencies: core_deps)
  is_threaded = name == 'cuts'
  test(name, program, env: test_env, suite: is_threaded ? ['group', 'threads'] : 'group',
    timeout: 600)
  threaded_tests += is_threaded ? program : []
endforeach

test('standby', executable('test_standby', 'test_standby.c', link_with: device_fixture,
    dependencies: [core_deps, libcuda_dep]),
  env: test_env, depends: softgpu_lib, suite: 'group', timeout: 600)

test('supervising', executable('test_supervising', 'test_supervising.c',
    link_with: ckptctl_harness, dependencies: [ckptctl_test_deps, store_dep]),
  depends: [ckptctl_parts, executable('walker', 'walker.c', dependencies: concordia_dep)],
  env: test_env, suite: 'group', timeout: 600)
