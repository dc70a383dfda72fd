host_fixture = static_library('host_fixture', 'fixture.c', dependencies: [support_dep, runtime_dep])
core_deps = [support_dep, runtime_dep, declare_dependency(link_with: host_fixture)]

# What `make tsan` builds, and runs as the suite `threads`.
threaded_tests = []
foreach name : ['arguments', 'base', 'chooser', 'damage', 'objects', 'ring', 'writers']
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: core_deps)
  is_threaded = name in ['objects', 'ring']
  test(name, program, env: test_env, suite: is_threaded ? ['core', 'threads'] : 'core', timeout: 600)
  threaded_tests += is_threaded ? program : []
endforeach

test('header', find_program('header.sh'), workdir: meson.project_source_root(), suite: 'core')

nvdisasm = find_program('nvdisasm', required: false,
  dirs: [meson.project_source_root() / 'build/nvdisasm', cuda_root / 'bin'])
handlers = executable('test_handlers', 'test_handlers.c', dependencies: core_deps)
foreach name, suites : {'handlers': ['core'], 'variants': ['core', 'slow']}
  test(name, handlers, suite: suites, timeout: 900,
    env: test_env + {'CK_RUN_CASE': name, 'NVDISASM': nvdisasm.found() ? nvdisasm.full_path() : ''})
endforeach

# These run on whichever driver the loader finds, so the GPU kit carries them too.
device_fixture = static_library('device_fixture', 'gpu.c', 'subject.c',
  dependencies: [core_deps, libcuda_dep])
device_tests = []
foreach name : ['commits', 'faults', 'operators', 'routes', 'workloads']
  program = executable('test_' + name, 'test_@0@.c'.format(name),
    link_with: device_fixture, dependencies: [core_deps, libcuda_dep])
  test(name, program, env: test_env, depends: softgpu_lib, suite: 'core', timeout: 900)
  device_tests += program
endforeach

large_reads = executable('test_large_reads', 'test_large_reads.c',
  link_with: device_fixture, dependencies: [core_deps, libcuda_dep])
test('large reads', large_reads, env: test_env + {'CK_RUN_CASE': 'host'},
  suite: ['core', 'threads'], timeout: 600)
test('large reads to a device', large_reads, env: test_env + {'CK_RUN_CASE': 'device'},
  depends: softgpu_lib, suite: 'core', timeout: 600)
threaded_tests += large_reads
