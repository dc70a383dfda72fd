image_test_deps = [support_dep, runtime_dep, jansson_dep]
image_harness = static_library('image_harness', 'harness.c', '../ckptctl/harness.c',
  dependencies: image_test_deps)

nvcc = find_program(cuda_root / 'bin/nvcc', required: false)
have_nvcc = nvcc.found() and find_program('g++', required: false).found()
image_env = test_env + {'NVCC': have_nvcc ? nvcc.full_path() : ''}

foreach name, link_args : {'image': '-Wl,--wrap=dlopen', 'cubin': [], 'kernels': [],
                           'wrappers': '-rdynamic'}
  test(name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: image_harness, link_args: link_args, dependencies: image_test_deps),
    env: image_env, depends: ckptctl_exe, suite: 'image', timeout: 600)
endforeach
