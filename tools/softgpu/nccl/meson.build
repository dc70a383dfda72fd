# In a folder of its own, so that softgpu on the loader's path does not hide the real NCCL.
softgpu_nccl_lib = shared_library('nccl',
  'calls.c', 'communicator.c', 'faults.c', 'operations.c', 'room.c', '../support.c',
  embed.process('kernels.ptx'),
  soversion: '2',
  dependencies: [base_dep, libcuda_dep],
  link_args: ['-Wl,-Bsymbolic',
              '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  install: true, install_dir: private_dir / 'softgpu/nccl')
