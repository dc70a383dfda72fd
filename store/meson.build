# Only their headers are needed to build; the libraries are opened at run time.
media_headers = []
foreach name : ['libpmem2', 'liburing']
  media_headers += dependency(name).partial_dependency(compile_args: true, includes: true)
endforeach

subdir('follow')

store_lib = static_library('store',
  'activity.c', 'append.c', 'apply.c', 'bulk.c', 'catalog.c', 'create.c', 'default_path.c', 'extents.c',
  'fetcher.c', 'grants.c', 'header.c', 'holds.c', 'inspect.c', 'journal.c', 'journal_reader.c',
  'leases.c', 'load.c', 'packer.c', 'pause.c', 'read.c', 'records.c', 'run_note.c', 'seal.c',
  'space.c', 'store.c', 'verify.c',
  'cleaner/compact.c', 'cleaner/move.c', 'cleaner/policy.c', 'cleaner/reclaim.c',
  'cleaner/rewrite.c', 'cleaner/thread.c',
  'medium/create.c', 'medium/disk.c', 'medium/lock.c', 'medium/medium.c', 'medium/memory.c',
  'medium/open.c', 'medium/pmem.c', 'medium/stream.c', 'medium/uring.c',
  follow_sources,
  dependencies: [base_dep, media_headers])
store_dep = declare_dependency(link_with: store_lib, dependencies: base_dep)

subdir('replica')
