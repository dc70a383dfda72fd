# pip installs the package, by meson-python. A plain `meson install` needs no Python.
if not for_wheel
  subdir_done()
endif

package_dir = python.get_install_dir()
install_subdir('concordia', install_dir: package_dir, install_tag: 'python-runtime',
  exclude_directories: run_command('find', 'concordia', '-name', '__pycache__', '-printf', '%P\n',
                                   check: true).stdout().split())

custom_target('bundle', output: '_native', depends: runtime_parts, build_always_stale: true,
  command: [find_program('bundle.sh'), meson.project_build_root(), get_option('prefix'), '@OUTPUT@'],
  install: true, install_dir: package_dir / 'concordia', install_tag: 'python-runtime')
