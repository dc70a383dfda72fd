# For every suite that uses pytest:
#   test(NAME, pytest, args: [meson.project_build_root(), 'tests/FOLDER'], kwargs: pytest_settings, ...)
pytest = find_program('pytest.sh')
pytest_settings = {
  'workdir': meson.project_source_root(),
  'env': test_env,
  'depends': [concordia_lib, preload_lib, softgpu_lib, ckptctl_exe],
}

test('python package', pytest, args: [meson.project_build_root(), 'tests/python'],
  kwargs: pytest_settings, suite: 'python', timeout: 600)
