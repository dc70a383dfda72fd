interpose_sources += files('allocate.c', 'allocations.c', 'arena.c', 'arrays.c', 'baseline.c',
  'blocks.c', 'copies.c', 'mappings.c', 'queries.c', 'referents.c', 'reservations.c', 'release.c', 'spans.c',
  'targets.c')
