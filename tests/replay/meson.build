replay_harness = static_library('replay_harness', 'lives.c', '../trace/harness.c',
  '../core/fixture.c', embed.process('kernels.ptx'),
  dependencies: [support_dep, store_dep, libcuda_dep])
replay_deps = [declare_dependency(link_with: replay_harness), support_dep, runtime_dep, libcuda_dep]

foreach name : ['resuming', 'memory', 'differences', 'refusals', 'framework']
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: replay_deps)
  test(name, program, env: trace_env, suite: 'replay',
    depends: [preload_lib, concordia_lib, softgpu_lib], timeout: 900)
  if name == 'framework'
    preloaded_tests += program
  endif
endforeach

test('parts', executable('test_parts', 'test_parts.c', dependencies: replay_deps),
  env: test_env, suite: 'replay', timeout: 300)

unmodified_exe = executable('unmodified', 'program.c', embed.process('kernels.ptx'),
  dependencies: libcuda_dep)
test('supervising',
  executable('test_supervising', 'test_supervising.c',
    c_args: '-DPROGRAM="@0@"'.format(unmodified_exe.full_path()),
    link_with: ckptctl_harness, dependencies: ckptctl_test_deps),
  depends: [ckptctl_parts, unmodified_exe], env: test_env, suite: 'replay', timeout: 900)

test('releases', find_program('../python/pytest.sh'),
  args: [meson.project_build_root(), 'tests/replay/test_releases.py'],
  workdir: meson.project_source_root(), env: test_env, suite: 'replay', timeout: 300,
  depends: [ckptctl_parts, executable('released', 'released.c', dependencies: libcuda_dep)])
