interpose_sources += files('code.c', 'gpus.c', 'handles.c', 'identity.c', 'kernels.c', 'links.c',
  'loaded.c', 'loads.c', 'lookups.c', 'options.c', 'registry.c', 'replace.c', 'rewriting.c',
  'source.c', 'variables.c')
