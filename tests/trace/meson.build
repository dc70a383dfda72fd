trace_harness = static_library('trace_harness', 'harness.c', '../core/fixture.c',
  embed.process('kernels.ptx'), dependencies: [support_dep, store_dep, libcuda_dep])
trace_deps = [declare_dependency(link_with: trace_harness), support_dep, store_dep, libcuda_dep]

# The tests keep standard error to themselves.
trace_env = preloaded_env + {
  'ASAN_OPTIONS': preloaded_env['ASAN_OPTIONS'] + ':log_path=stdout',
  'UBSAN_OPTIONS': 'log_path=stdout',
}

trace_plugin = shared_module('plugin', 'plugin.c')

# A program that has libconcordia.so gets no automatic mode, so those tests read their stores with
# a copy that the preload library does not know of.
trace_tests = {
  'regions': concordia_dep,
  'writes': concordia_dep,
  'launches': concordia_dep,
  'loading': [concordia_dep, dependency('liblz4'), dependency('libzstd')],
  'automatic': runtime_dep,
  'pause': runtime_dep,
}
preloaded_tests = []
foreach name, more : trace_tests
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: [trace_deps, more],
    c_args: '-DPLUGIN="@0@"'.format(trace_plugin.full_path()),
    link_args: '-Wl,--export-dynamic-symbol=while_constructing')
  test(name, program, env: trace_env, suite: 'trace',
    depends: [preload_lib, concordia_lib, softgpu_lib, trace_plugin], timeout: 900)
  if name == 'regions'
    test('regions alone', program, env: test_env, suite: 'trace', timeout: 900)
  endif
  if name != 'loading'
    preloaded_tests += program
  endif
endforeach

test('writes per thread',
  executable('test_writes_per_thread', 'test_writes.c',
    c_args: '-DCUDA_API_PER_THREAD_DEFAULT_STREAM', dependencies: [trace_deps, concordia_dep]),
  env: trace_env, depends: preload_lib, suite: 'trace', timeout: 900)

test('commands',
  executable('test_commands', 'test_commands.c', '../ckptctl/harness.c',
    dependencies: [trace_deps, runtime_dep, jansson_dep]),
  env: trace_env, depends: [preload_lib, concordia_lib, ckptctl_exe], suite: 'trace', timeout: 900)

green_lib = shared_library('green', 'green.c', dependencies: libcuda_dep)
test('endings',
  executable('test_endings', 'test_endings.c', link_with: green_lib,
    dependencies: [trace_deps, runtime_dep]),
  env: trace_env, depends: [preload_lib, concordia_lib, softgpu_lib], suite: 'trace', timeout: 900)
