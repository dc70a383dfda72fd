# What the hooks do: part of libconcordia.so.0. Each folder uses only those before it.
interpose_sources = files('table/entry_points_check.c')
subdir('image')
subdir('ptx')
subdir('loader')
subdir('program')
subdir('memory')
subdir('code')
subdir('graphs')
subdir('replay')
subdir('nccl')
subdir('automatic')
subdir('hooks')

# A sanitizer's runtime would come along into every process, and LTO loses symbol versions.
preload_lib = shared_library('concordia-preload',
  'preload/dlsym.c', 'preload/door_stubs.c', 'preload/doors.c', 'preload/loader.c',
  'preload/loader_stubs.c', 'preload/names.c', 'preload/plugins.c', 'preload/resolver.c',
  'preload/runtime.c',
  include_directories: project_inc,
  dependencies: [cuda_dep, dl_dep],
  gnu_symbol_visibility: 'hidden',
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'preload/preload.map'],
  link_depends: 'preload/preload.map',
  override_options: ['b_sanitize=none', 'b_lto=false'],
  install: true)
