check_dep = dependency('check', required: get_option('tests'))
if not check_dep.found()
  subdir_done()
endif

support_lib = static_library('support', 'support/support.c',
  include_directories: project_inc, dependencies: check_dep)
support_dep = declare_dependency(link_with: support_lib, include_directories: project_inc,
  dependencies: check_dep)

# Tests get softgpu from the loader's path alone, so the same programs can run on a real driver.
test_env = {
  'LD_LIBRARY_PATH': meson.project_build_root() / 'tools/softgpu',
  'XDG_CACHE_HOME': meson.project_build_root() / 'test-cache',
}

# Up to GCC 13, LeakSanitizer guesses the bounds of a loaded library's thread-local block from its
# address, and now and then crashes on a wrong guess. Leaks are found without that.
add_test_setup('default', is_default: true, env: {'LSAN_OPTIONS': 'intercept_tls_get_addr=0'})

subdir('softgpu')
subdir('core')
subdir('store')
subdir('protocol')
subdir('preload')
subdir('llm')
subdir('ckptctl')
subdir('ptx')
subdir('trace')
subdir('replay')
subdir('group')
subdir('nccl')
subdir('replica')
subdir('clients')
subdir('python')
subdir('llama')
subdir('transformers')
subdir('vllm')
subdir('kit')
subdir('abi')
subdir('layers')
subdir('manual')
subdir('image')
subdir('fuzz')

alias_target('threaded-tests', threaded_tests)
