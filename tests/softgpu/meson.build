softgpu_test_deps = [support_dep, runtime_dep, libcuda_dep, m_dep, dependency('liblz4'),
  dependency('libzstd')]
softgpu_harness = static_library('softgpu-harness', 'harness.c', embed.process('kernels.cu'),
  dependencies: softgpu_test_deps)

foreach name : ['allocators', 'api', 'arithmetic', 'capture', 'compiler', 'faults', 'graphs',
                'images', 'instructions', 'kernels', 'libraries', 'memory', 'streams', 'waits']
  softgpu_test = executable('test_' + name, 'test_' + name + '.c',
    link_with: softgpu_harness, dependencies: softgpu_test_deps)
  test(name, softgpu_test, env: test_env, suite: 'softgpu', timeout: 600)
endforeach

test('linking', find_program('linking.sh'), args: [softgpu_test, softgpu_lib], suite: 'softgpu')

test('nccl',
  executable('test_nccl', 'test_nccl.c', link_with: [softgpu_harness, softgpu_nccl_lib],
    dependencies: softgpu_test_deps),
  env: test_env, suite: 'softgpu', timeout: 600)
test('nccl header', find_program('nccl-header.sh'), args: [meson.project_source_root(), cuda_root],
  suite: 'softgpu')
