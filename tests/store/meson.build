proof_lib = static_library('proof', 'judge.c', 'model.c', 'simulator.c', 'media.c',
  dependencies: core_deps)
proof_deps = [declare_dependency(link_with: proof_lib), core_deps]

wrapped = {
  'failures': ['malloc', 'calloc', 'reallocarray', 'aligned_alloc', 'strdup'],
  'media': ['pwrite64', 'fdatasync', 'fsync', 'linkat', 'uring_write', 'uring_await'],
}
store_tests = {
  'crashes': [],
  'failures': 'starve.c',
  'corruption': [],
  'random': [],
  'cleaner': [],
  'cache': [],
  'media': [],
  'versions': [],
  'rollback': [],
  'following': [],
}
foreach name, more_sources : store_tests
  link_args = []
  foreach function : wrapped.get(name, [])
    link_args += '-Wl,--wrap=' + function
  endforeach
  program = executable('test_' + name, 'test_@0@.c'.format(name), more_sources,
    c_args: '-DFIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
    link_args: link_args, dependencies: [proof_deps, dependency('libzstd')])
  is_threaded = name in ['random', 'cleaner', 'cache', 'media']
  test(name, program, suite: is_threaded ? ['store', 'threads'] : 'store', timeout: 900)
  threaded_tests += is_threaded ? program : []
endforeach
