abi_interface = find_program('interface.py')
abi_files = [meson.current_source_dir() / 'baseline', files('../../include/concordia.h'),
  concordia_lib]

run_target('abi-baseline', command: [abi_interface, 'record', abi_files])

test('compatible', abi_interface, args: ['check', abi_files], suite: 'abi', timeout: 300)
test('changes', find_program('changes.sh'), workdir: meson.project_source_root(), suite: 'abi',
  timeout: 600)
test('exports', find_program('exports.sh'),
  args: [concordia_lib, preload_lib, llama_adapter_lib, softgpu_lib, softgpu_nccl_lib],
  workdir: meson.project_source_root(), suite: 'abi', timeout: 300)
