top_folder = meson.project_source_root()
layout = [meson.project_build_root(), get_option('prefix'), get_option('bindir'),
  get_option('libdir')]
installed = runtime_parts + [man_page]
sanitizers = get_option('b_sanitize') == 'none' ? [] : ['-fsanitize=' + get_option('b_sanitize')]

# Here rather than in tools/gpu-kit, because the kit carries the device tests.
kit_contents = layout + [probe_exe, counting_runtime, device_tests, '--preloaded',
  preloaded_tests, '--ranks', two_rank_tests]
run_target('pack-gpu-kit', depends: installed,
  command: [find_program('../../tools/gpu-kit/pack.sh'), meson.project_build_root() / 'gpu-kit',
    kit_contents])

mock_toolkit = shared_module('mock-toolkit', 'mock_toolkit.c', dependencies: libcuda_dep)

foreach name, arguments : {
  'totals': [],
  'limits': [],
  'install': layout + [get_option('includedir'), sanitizers],
  'gpu-kit': [mock_toolkit] + kit_contents,
}
  test(name, find_program(name + '.sh'), args: arguments, depends: installed, workdir: top_folder,
    env: test_env, suite: name == 'gpu-kit' ? ['kit', 'slow'] : 'kit', timeout: 1500)
endforeach

foreach name, arguments : {'man-page': [ckptctl_exe, man_page], 'completion': [ckptctl_exe]}
  test(name, find_program(name + '.sh'), args: arguments, workdir: top_folder, suite: 'kit',
    timeout: 300)
endforeach
