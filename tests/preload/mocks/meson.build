mock_options = {
  'include_directories': project_inc,
  'dependencies': [cuda_dep, dl_dep],
  # The program defines trail_add. A neighbour's dlsym runs before any sanitizer is ready.
  'override_options': ['b_lundef=false', 'b_sanitize=none', 'optimization=2'],
}
mock_folder = meson.current_build_dir()

mock_driver = shared_library('cuda', 'driver.c', 'resolvers.c', soversion: '1',
  c_args: '-DABIS="table_abis.def"', link_args: '-Wl,-Bsymbolic', kwargs: mock_options)
lookalikes = shared_library('lookalikes', 'lookalikes.c', kwargs: mock_options)
mocks = [
  mock_driver,
  lookalikes,
  shared_library('witness', 'witness.c', kwargs: mock_options),
  shared_library('concordia', 'runtime.c', soversion: '0', c_args: '-DREFUSES=0',
    kwargs: mock_options),
  shared_library('other-build', 'runtime.c', c_args: '-DREFUSES=1', kwargs: mock_options),
  shared_library('plugin', 'plugin.c', link_with: mock_driver, kwargs: mock_options),
  shared_library('neighbour', 'neighbour.c', c_args: '-DNAME="neighbour"', kwargs: mock_options),
  shared_library('rival', 'neighbour.c', c_args: ['-DNAME="rival"', '-DHOOKS_DLSYM'],
    kwargs: mock_options),
]

# Symbols are counted in another way for each style of hash table.
foreach import, hash : {'cuMockStranger': 'gnu', 'cuModuleUnload_v0': 'sysv', 'cuFileRead': 'gnu',
                        'cuGetErrorName': 'gnu', 'cuMockVariable': 'gnu'}
  mocks += shared_library('imports-' + import, 'importer.c', c_args: '-DIMPORT="@0@"'.format(import),
    link_with: [mock_driver, lookalikes], link_args: '-Wl,--hash-style=' + hash, kwargs: mock_options)
endforeach

subdir('toolkit')
