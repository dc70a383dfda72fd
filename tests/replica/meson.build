scribe_exe = executable('scribe', 'scribe.c', dependencies: runtime_dep)

# One test, so that its files share one server.
test('replicas', find_program('../python/pytest.sh'),
  args: [meson.project_build_root(), 'tests/replica'],
  workdir: meson.project_source_root(), env: test_env,
  depends: [ckptctl_exe, scribe_exe, subject_exe, preload_lib], suite: 'replica', timeout: 900)
