probe_exe = executable('concordia-probe',
  'probes/main.c', 'probes/addresses.c', 'probes/backings.c', 'probes/bandwidth.c',
  'probes/files.c', 'probes/gates.c', 'probes/launches.c', 'probes/neighbours.c',
  'probes/queues.c', 'probes/resolver.c', 'probes/server.c', 'probes/sigkill.c',
  'probes/spinner.c', 'probes/staleness.c', 'probes/table.c',
  'probes/waits.c', 'probes/waits_code.c',
  'probes/waits_memory.c',
  embed.process('probes/probes.cu'),
  dependencies: rig_dep)

# The runtime's soname under another file name, so that the loader never finds it by itself.
counting_runtime = shared_module('counting-runtime', 'probes/counting_runtime.c',
  name_prefix: '', link_args: '-Wl,-soname,libconcordia.so.0',
  include_directories: project_inc, dependencies: cuda_dep)
