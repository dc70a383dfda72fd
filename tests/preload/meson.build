subdir('mocks')

# ASan wants to be the first library, but works behind one that replaces none of its functions.
preloaded_env = test_env + {
  'LD_PRELOAD': preload_lib.full_path(),
  'ASAN_OPTIONS': 'verify_asan_link_order=0',
}

test('preload plans',
  executable('test_plans', 'test_plans.c', dependencies: [support_dep, runtime_dep],
    link_args: ['-Wl,--wrap=driver_load,--wrap=parking_announce,--wrap=parking_begin',
                '-Wl,--wrap=parking_end,--wrap=parking_forbid_residence']),
  env: test_env, suite: 'preload', timeout: 300)

test('preload doors',
  executable('test_doors', 'test_doors.c',
    c_args: ['-DMOCKS="@0@"'.format(mock_folder),
             '-DSOFTGPU="@0@"'.format(softgpu_lib.full_path())],
    dependencies: [support_dep, cuda_dep, dl_dep, threads_dep], export_dynamic: true),
  env: preloaded_env, depends: [preload_lib, mocks, concordia_lib, softgpu_lib],
  suite: 'preload', timeout: 300)

test_parking = executable('test_parking', 'test_parking.c',
  dependencies: [support_dep, concordia_dep, libcuda_dep, dl_dep, threads_dep])
test('preload parking', test_parking, env: preloaded_env + {'CK_RUN_CASE': 'preloaded'},
  depends: preload_lib, suite: 'preload', timeout: 600)
test('preload absent', test_parking, env: test_env + {'CK_RUN_CASE': 'alone'},
  suite: 'preload', timeout: 600)

client_options = {
  'include_directories': [project_inc, toolkit_inc],
  'dependencies': [cuda_dep, dl_dep, threads_dep, cc.find_library('rt', required: false)],
  'override_options': 'b_sanitize=none',
}
preload_client = executable('client', 'client.c', export_dynamic: true, kwargs: client_options)
preload_server = executable('server', 'server.c', kwargs: client_options)
foreach case : ['symbols', 'programs', 'python', 'server', 'lookups', 'neighbours',
                'finding_the_runtime', 'lacking_the_runtime']
  test('preload ' + case.replace('_', ' '), find_program('guest.sh'),
    args: [case, preload_lib.full_path(), preload_client.full_path(), mock_folder],
    depends: [preload_lib, concordia_lib, softgpu_lib, preload_client, preload_server, mocks],
    env: test_env, suite: 'preload', timeout: 300)
endforeach

test('preload strangers',
  executable('test_strangers', 'test_strangers.c',
    c_args: '-DMOCKS="@0@"'.format(mock_folder),
    sources: [loader_sources, '../../base/clock.c'],
    dependencies: [support_dep, cuda_dep, dl_dep, threads_dep], export_dynamic: true),
  env: preloaded_env, depends: [preload_lib, mocks], suite: 'preload', timeout: 300)

askers = [
  executable('every_abi', 'every_abi.c', toolkit_abis, kwargs: client_options),
  executable('cudart_user', 'cudart_user.c', kwargs: client_options),
]
foreach library : [cuda_root / 'lib/libcudart_static.a', cuda_root / 'lib64/libcudart_static.a']
  if fs.exists(library)
    askers += executable('static_cudart_user', 'cudart_user.c',
      link_args: ['-Wl,--undefined=cudaMalloc', library], kwargs: client_options)
    break
  endif
endforeach
foreach case : ['oracle', 'every_abi', 'shared_cudart', 'static_cudart', 'cuda_bindings']
  test('preload ' + case.replace('_', ' '), find_program('lookups.sh'),
    args: [case, meson.project_build_root(), cuda_root],
    depends: [preload_lib, concordia_lib, softgpu_lib, mocks, askers],
    env: test_env, suite: 'preload', timeout: 300)
endforeach
