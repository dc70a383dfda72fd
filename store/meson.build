store_lib = static_library('store',
  'append.c', 'catalog.c', 'default_path.c', 'extents.c', 'header.c', 'inspect.c', 'journal.c',
  'leases.c', 'medium.c', 'pause.c', 'read.c', 'replay.c', 'space.c', 'store.c',
  dependencies: base_dep)
store_dep = declare_dependency(link_with: store_lib, dependencies: base_dep)
