subdir('mocks')

# ASan wants to be the first library, but works behind one that replaces none of its functions.
preloaded_env = test_env + {
  'LD_PRELOAD': preload_lib.full_path(),
  'ASAN_OPTIONS': 'verify_asan_link_order=0',
}

cudart = 'libcudart.so'
foreach place : ['lib/libcudart.so', 'lib64/libcudart.so']
  if fs.exists(cuda_root / place)
    cudart = cuda_root / place
  endif
endforeach

test('preload plans',
  executable('test_plans', 'test_plans.c', dependencies: [support_dep, runtime_dep],
    link_args: ['-Wl,--wrap=driver_load,--wrap=parking_announce,--wrap=parking_begin',
                '-Wl,--wrap=parking_end,--wrap=parking_forbid_residence']),
  env: test_env, suite: 'preload', timeout: 300)

test('preload doors',
  executable('test_doors', 'test_doors.c',
    c_args: ['-DMOCKS="@0@"'.format(mock_folder), '-DCUDART="@0@"'.format(cudart),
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

preload_client = executable('client', 'client.c', include_directories: project_inc,
  dependencies: [cuda_dep, dl_dep, threads_dep], export_dynamic: true,
  override_options: 'b_sanitize=none')
foreach case : ['symbols', 'programs', 'python', 'lookups', 'neighbours', 'finding_the_runtime',
                'lacking_the_runtime']
  test('preload ' + case.replace('_', ' '), find_program('guest.sh'),
    args: [case, preload_lib.full_path(), preload_client.full_path(), mock_folder],
    depends: [preload_lib, preload_client, mocks], env: test_env, suite: 'preload', timeout: 300)
endforeach
