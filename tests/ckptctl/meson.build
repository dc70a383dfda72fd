subject_exe = executable('subject', 'subject.c', dependencies: concordia_dep)
# Not sanitized, since the tests start it with variables of their own.
idler_exe = executable('idler', 'idler.c', override_options: ['b_sanitize=none'])

ckptctl_paths = configuration_data()
ckptctl_paths.set_quoted('CKPTCTL', ckptctl_exe.full_path())
ckptctl_paths.set_quoted('SUBJECT', subject_exe.full_path())
ckptctl_paths.set_quoted('IDLER', idler_exe.full_path())
ckptctl_paths.set_quoted('SOURCE_ROOT', meson.project_source_root())
ckptctl_paths.set_quoted('BUILD_ROOT', meson.project_build_root())
configure_file(output: 'paths.h', configuration: ckptctl_paths)

ckptctl_test_deps = [support_dep, figures_dep, jansson_dep, concordia_dep,
  cc.find_library('util', required: false)]
ckptctl_harness = static_library('harness', 'harness.c', 'drills.c',
  dependencies: ckptctl_test_deps)
ckptctl_parts = [ckptctl_exe, subject_exe, idler_exe, preload_lib, softgpu_lib, llm_exe, bench_exes]

foreach name : ['usage', 'run', 'lookout', 'reports', 'stores', 'drill', 'drill_groups',
    'drill_standby', 'demo', 'bench']
  test(name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: ckptctl_harness, dependencies: ckptctl_test_deps),
    depends: ckptctl_parts, env: test_env, suite: 'ckptctl', timeout: 600)
endforeach

test('formats', find_program('test_formats.sh'),
  args: [ckptctl_exe, executable('put', 'put.c', dependencies: concordia_dep)],
  workdir: meson.project_source_root(), suite: 'ckptctl', timeout: 600)
