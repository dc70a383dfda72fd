# For every suite that uses pytest:
#   test(NAME, pytest, args: [meson.project_build_root(), 'tests/FOLDER'], kwargs: pytest_settings, ...)
pytest = find_program('pytest.sh')
pytest_settings = {
  'workdir': meson.project_source_root(),
  'env': test_env,
  'depends': [concordia_lib, preload_lib, softgpu_lib, ckptctl_exe],
}

foreach name : ['store', 'views', 'arrays', 'digests', 'library', 'device', 'client', 'groups',
                'standby', 'launchers', 'names']
  test('python ' + name, pytest,
    args: [meson.project_build_root(), 'tests/python/test_@0@.py'.format(name), '-m', 'not long'],
    kwargs: pytest_settings, suite: 'python', timeout: 600)
endforeach
