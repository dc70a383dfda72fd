softgpu_sources = files(
  'support.c',
  'ptx/emit.c', 'ptx/emit_control.c', 'ptx/emit_convert.c', 'ptx/emit_copy.c', 'ptx/emit_formula.c',
  'ptx/emit_memory.c', 'ptx/emit_sync.c', 'ptx/emit_update.c', 'ptx/lexer.c', 'ptx/liveness.c',
  'ptx/module.c', 'ptx/operands.c', 'ptx/parse_operand.c', 'ptx/parse_variable.c', 'ptx/parser.c',
  'ptx/translate.c',
  'machine/block.c', 'machine/cache.c', 'machine/compiler.c', 'machine/grid.c', 'machine/pages.c',
  'machine/queues.c', 'machine/settings.c',
  'driver/absent.c', 'driver/backing.c', 'driver/capture.c', 'driver/context.c', 'driver/copy.c',
  'driver/copy_calls.c', 'driver/device.c', 'driver/entry.c', 'driver/errors.c', 'driver/event.c',
  'driver/fatbin.c', 'driver/fill.c', 'driver/function.c', 'driver/graph.c',
  'driver/graph_actions.c', 'driver/graph_executables.c', 'driver/graph_nodes.c',
  'driver/graph_queries.c', 'driver/graph_updates.c', 'driver/image.c', 'driver/ipc.c',
  'driver/launch.c', 'driver/library.c', 'driver/link.c', 'driver/mapping.c', 'driver/memory.c',
  'driver/module.c', 'driver/object.c', 'driver/outline.c', 'driver/pointer.c', 'driver/pool.c',
  'driver/program.c', 'driver/registers.c', 'driver/stream.c', 'driver/stream_ops.c',
)

# __CUDA_API_VERSION_INTERNAL keeps cuda.h from renaming calls, and adds older versions' types.
# -Bsymbolic keeps a preload's hooks out of what cuGetProcAddress returns, and nodelete keeps the
# code under our threads mapped.
softgpu_lib = shared_library('cuda',
  softgpu_sources, embed.process('device/abi.h', 'device/prelude.h'),
  soversion: '1',
  c_args: '-D__CUDA_API_VERSION_INTERNAL',
  dependencies: [base_dep, m_dep, dependency('liblz4', static: portable),
                 dependency('libzstd', static: portable)],
  link_args: ['-Wl,-Bsymbolic', '-Wl,-z,nodelete',
              '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  install: true, install_dir: private_dir / 'softgpu')

# A program must find a real driver if there is one, so it gets no run path to softgpu. meson would
# add one for link_with; given -l it does not, and this empty header has the library built first.
softgpu_built = custom_target('softgpu-built', output: 'softgpu_built.h', depends: softgpu_lib,
  command: ['touch', '@OUTPUT@'])
libcuda_dep = declare_dependency(sources: softgpu_built, dependencies: cuda_dep,
  link_args: ['-Ltools/softgpu', '-l:libcuda.so.1'])

subdir('nccl')
