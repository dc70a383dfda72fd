corpus_exe = executable('concordia-corpus',
  'census.c', 'growth.c', 'main.c', 'ptxas.c', 'sample.c',
  '../ckptctl/kernels/tally.c', '../ckptctl/common/output.c', scan_sources,
  dependencies: [runtime_dep, jansson_dep])
