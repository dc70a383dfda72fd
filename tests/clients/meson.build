foreach name, library : {'decode': 'tinygrad', 'train': 'tinygrad', 'bindings': 'cuda-bindings'}
  test(library + ' ' + name, find_program('client.sh'), args: [name, ckptctl_exe, cuda_root],
    workdir: meson.project_source_root(), depends: [preload_lib, concordia_lib, softgpu_lib],
    env: test_env, suite: 'clients', timeout: 900)
endforeach

foreach name, which : {'tinygrad drill': 'tinygrad', 'tinygrad changes': 'changes',
                       'cuda-bindings drill': 'bindings'}
  test(name, find_program('replay.sh'), args: [which, ckptctl_exe, cuda_root],
    workdir: meson.project_source_root(), depends: [preload_lib, concordia_lib, softgpu_lib],
    env: test_env, suite: ['clients', 'client-drills'] + (which == 'tinygrad' ? ['slow'] : []),
    timeout: 1200)
endforeach
