# Never sanitized, as a hook reads past the end of the structs that it passes on. A sibling call
# would also write there.
llama_adapter_lib = shared_library('concordia-llama',
  'cells.c', 'conversations.c', 'digest.c', 'gate.c', 'hooks.c', 'identity.c', 'launch.c',
  'layout.c', 'library.c', 'logging.c', 'report.c', 'request.c', 'restore.c', 'shelf.c',
  c_args: '-fno-optimize-sibling-calls',
  dependencies: [concordia_dep, dl_dep, xxhash_dep],
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none'],
  install: true, install_dir: private_dir, install_rpath: '$ORIGIN/..')
