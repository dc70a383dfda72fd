interpose_sources += files('allocate.c', 'allocations.c', 'arrays.c', 'blocks.c', 'copies.c',
  'mappings.c', 'queries.c', 'release.c', 'spans.c', 'targets.c')
