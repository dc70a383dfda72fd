foreach name, library : {'decode': 'tinygrad', 'train': 'tinygrad', 'bindings': 'cuda-bindings'}
  test(library + ' ' + name, find_program('client.sh'), args: [name, ckptctl_exe, cuda_root],
    workdir: meson.project_source_root(), depends: [preload_lib, concordia_lib, softgpu_lib],
    env: test_env, suite: 'clients', timeout: 900)
endforeach
