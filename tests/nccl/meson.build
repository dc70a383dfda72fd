subdir('mocks')

nccl_ticks = static_library('nccl_ticks', 'ticks.c', include_directories: project_inc)
nccl_test_options = {
  'dependencies': [trace_deps, concordia_dep, dl_dep],
  'link_whole': nccl_ticks,
  'link_args': ['-Wl,--export-dynamic-symbol=nanosleep',
                '-Wl,--export-dynamic-symbol=while_constructing'],
}

# These two also run on real GPUs, in the kit.
two_rank_tests = []
foreach name : ['collectives', 'watchdog']
  two_rank_tests += executable('test_' + name, 'test_' + name + '.c', 'ranks.c',
    link_with: softgpu_nccl_lib, kwargs: nccl_test_options)
  test('nccl ' + name, two_rank_tests[-1], env: trace_env, depends: preload_lib, suite: 'nccl',
    timeout: 900)
endforeach

foreach name, linked : {'lives': mock_nccl, 'linking': []}
  test('nccl ' + name,
    executable('test_' + name, 'test_' + name + '.c', link_with: linked,
      c_args: ['-DMOCKS="@0@"'.format(nccl_mock_folder),
               '-DPLUGIN="@0@"'.format(trace_plugin.full_path())],
      kwargs: nccl_test_options),
    env: trace_env, depends: [preload_lib, nccl_mocks, trace_plugin], suite: 'nccl', timeout: 900)
endforeach

test('nccl real', find_program('real/check.sh'), args: [meson.project_build_root(), cuda_root],
  depends: [preload_lib, concordia_lib, softgpu_lib], workdir: meson.project_source_root(),
  env: test_env, suite: 'nccl', timeout: 300)
