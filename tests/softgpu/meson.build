softgpu_test_deps = [support_dep, runtime_dep, libcuda_dep, m_dep]
softgpu_harness = static_library('softgpu-harness', 'harness.c', embed.process('kernels.cu'),
  dependencies: softgpu_test_deps)

foreach name : ['api', 'arithmetic', 'capture', 'compiler', 'faults', 'graphs', 'instructions',
                'kernels', 'memory', 'streams', 'waits']
  softgpu_test = executable('test_' + name, 'test_' + name + '.c',
    link_with: softgpu_harness, dependencies: softgpu_test_deps)
  test(name, softgpu_test, env: test_env, suite: 'softgpu', timeout: 600)
endforeach

test('linking', find_program('linking.sh'), args: [softgpu_test, softgpu_lib], suite: 'softgpu')

# Images, allocators and devices. The first of them makes fatbins of its own.
foreach name : ['images', 'libraries']
  test(name, executable('test_' + name, 'test_' + name + '.c', link_with: softgpu_harness,
      dependencies: [softgpu_test_deps, dependency('liblz4'), dependency('libzstd')]),
    env: test_env, suite: 'softgpu', timeout: 600)
endforeach
