nccl_mock_options = {'include_directories': project_inc, 'dependencies': cuda_dep}
nccl_mock_folder = meson.current_build_dir()

# Not by NCCL's own name, which a wheel's repair tool changes too.
mock_nccl = shared_library('mock-nccl', 'nccl.c', link_args: '-Wl,-Bsymbolic',
  kwargs: nccl_mock_options)
nccl_mocks = [
  mock_nccl,
  shared_library('second-nccl', 'nccl.c', link_args: '-Wl,--hash-style=sysv',
    kwargs: nccl_mock_options),
]
foreach name, flags : {
  'lazy': [[], '-Wl,-z,lazy'],
  'now': [[], '-Wl,-z,now,-z,relro'],
  'no-plt': ['-fno-plt', '-Wl,-z,now,-z,relro'],
}
  nccl_mocks += shared_library('plugin-' + name, 'plugin.c', link_with: mock_nccl,
    c_args: flags[0], link_args: flags[1], kwargs: nccl_mock_options)
endforeach
nccl_mocks += shared_module('plugin-unlinked', 'unlinked.c', link_args: '-Wl,-z,lazy',
  kwargs: nccl_mock_options)
