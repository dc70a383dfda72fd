llama_settings = pytest_settings + {
  'depends': pytest_settings['depends'] + [llama_adapter_lib, idler_exe]}
foreach name : ['declarations', 'deployment', 'failures', 'identity', 'real_model', 'releases',
                'slots', 'startup', 'vllm_flag', 'windows']
  test('llama-server ' + name, pytest,
    args: [meson.project_build_root(), 'tests/llama/test_@0@.py'.format(name)],
    kwargs: llama_settings, suite: name == 'real_model' ? ['llama', 'slow'] : 'llama', timeout: 900)
endforeach

# For bench.sh.
foreach index : ['0', '1']
  shared_library('stopwatch-' + index, 'stopwatch.c', c_args: '-DSTOPWATCH=' + index,
    include_directories: project_inc, dependencies: dl_dep, override_options: ['b_sanitize=none'])
endforeach
