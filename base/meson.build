build_config = configuration_data()
build_config.set_quoted('CONCORDIA_VERSION', meson.project_version())
build_config.set_quoted('BUILD_CUDA_ROOT', runtime_cuda_root)
configure_file(output: 'build_config.h', configuration: build_config)

base_deps = [threads_dep, dl_dep, xxhash_dep, cuda_dep]
hash_paths = {'hash_baseline': []}
if host_machine.cpu_family() == 'x86_64'
  hash_paths += {'hash_avx2': ['-mavx2'], 'hash_avx512': ['-mavx512f']}
endif
hash_variants = []
foreach name, flags : hash_paths
  hash_variants += static_library(name, 'hash_path.c', c_args: flags + ['-DHASH_PATH=' + name],
    include_directories: project_inc, dependencies: xxhash_dep)
endforeach
base_lib = static_library('base',
  'clock.c', 'driver.c', 'error.c', 'files.c', 'hash.c', 'library.c', 'nvrtc_api.c', 'ranges.c',
  'ranks.c', 'settings.c', 'symbols.c', 'table.c', 'team.c', 'text.c', 'thread.c',
  link_whole: hash_variants, include_directories: project_inc, dependencies: base_deps)
base_dep = declare_dependency(link_with: base_lib, include_directories: project_inc,
  dependencies: base_deps)
