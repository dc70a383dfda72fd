interpose_sources += files('addresses.c', 'allocators.c', 'answers.c', 'arguments.c', 'backlog.c',
  'difference.c', 'digest.c', 'graph_calls.c', 'playback.c', 'recording.c', 'replay.c', 'scripts.c',
  'transfers.c')
