# Only libcurl's header is needed to build; the library is opened at run time.
curl_header = dependency('libcurl').partial_dependency(compile_args: true, includes: true)
# MD5 is linked in, since slim images lack libmd.
md_dep = dependency('libmd', static: true)

replica_lib = static_library('replica',
  'aside.c', 'draft.c', 'http.c', 'index.c', 'location.c', 'manifest.c', 'members.c', 'mirror.c',
  'note.c', 'outline.c', 'previous.c', 'pull.c', 'push.c', 'removal.c', 's3.c', 'source.c',
  'stale.c', 'unpack.c',
  dependencies: [store_dep, curl_header, md_dep])
replica_dep = declare_dependency(link_with: replica_lib, dependencies: store_dep)
