llm_support_lib = static_library('llm-support', 'folder.c', 'reference.c', 'run.c',
  dependencies: [support_dep, llm_dep])

foreach name : ['input', 'scheduler', 'kernels', 'engine', 'ranks']
  program = executable('test-llm-' + name, 'test_' + name + '.c',
    c_args: ['-DLLM_PROGRAM="@0@"'.format(llm_exe.full_path()),
             '-DFIRST_PROGRAM="@0@"'.format(first_exe.full_path())],
    link_with: llm_support_lib, dependencies: [support_dep, llm_dep, store_dep])
  test(name, program, depends: [llm_exe, first_exe, softgpu_lib], env: test_env, suite: 'llm',
    timeout: 900)
endforeach

# The takeover's benchmark checks that each way of coming back was the one meant, and its tokens.
test('takeover benchmark', ckptctl_exe,
  args: ['bench', '--softgpu', '--quick', '--only', 'takeover'],
  depends: [llm_exe, softgpu_lib, preload_lib, bench_exes], env: test_env, suite: 'llm', timeout: 900)
