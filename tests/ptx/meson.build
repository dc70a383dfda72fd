ptx_test_deps = [support_dep, runtime_dep, libcuda_dep]
ptx_harness = static_library('ptx_harness', 'harness.c', 'generator.c', dependencies: ptx_test_deps)

ptxas = find_program('ptxas', required: false,
  dirs: [cuda_root / 'bin', meson.project_source_root() / 'build/cuda-libraries/bin'])
ptx_env = test_env + {
  'PTXAS': ptxas.found() ? ptxas.full_path() : '',
  'NVDISASM': nvdisasm.found() ? nvdisasm.full_path() : '',
}

ptx_tests = {
  'reader': [],
  'assembly': '../../tools/corpus/ptxas.c',
  'trials': embed.process('writers.cu', 'fixtures/nvcc.ptx', 'fixtures/nvcc-debug.ptx',
    'fixtures/clang-O0.ptx', 'fixtures/clang-O2.ptx', 'fixtures/triton.ptx'),
}
foreach name, sources : ptx_tests
  program = executable('test_' + name, 'test_' + name + '.c', sources, link_with: ptx_harness,
    dependencies: ptx_test_deps)
  test(name, program, env: ptx_env, depends: softgpu_lib, suite: 'ptx', timeout: 900)
  if name == 'trials'
    device_tests += program
  endif
endforeach

test('corpus sample', find_program('../../tools/corpus/run.sh'),
  args: [meson.project_build_root(), '--sample', '3'],
  workdir: meson.project_source_root(), depends: corpus_exe, suite: 'ptx', timeout: 900)
