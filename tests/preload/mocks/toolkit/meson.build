# The mock driver again, with what the toolkit declares in place of what the table does.
toolkit_abis = custom_target('toolkit-abis', output: 'toolkit_abis.def', capture: true,
  command: [find_program('../../list-abis.sh'), cuda_root / 'include'])
toolkit_inc = include_directories('.')
mocks += shared_library('cuda', '../driver.c', '../resolvers.c', toolkit_abis, soversion: '1',
  c_args: '-DABIS="toolkit_abis.def"', link_args: '-Wl,-Bsymbolic', kwargs: mock_options)
