project('concordia', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
fs = import('fs')

for_wheel = get_option('wheel')
portable = for_wheel or get_option('portable')
if for_wheel
  python = import('python').find_installation(pure: false)
endif

add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes',
  '-Wvla', '-Wformat=2', '-Wno-format-nonliteral', language: 'c')

# Nothing replaces our internal functions, so the compiler may inline them in the hooks.
add_project_arguments('-fno-semantic-interposition', language: 'c')

# Sources include each other by folder, as in "store/store.h". Examples get public_inc alone.
public_inc = include_directories('include')
project_inc = [include_directories('.'), public_inc]

# What must stay off the loader's search path: softgpu and the example engine.
private_dir = get_option('libdir') / 'concordia'

threads_dep = dependency('threads')
dl_dep = cc.find_library('dl', required: false)
m_dep = cc.find_library('m', required: false)
jansson_dep = dependency('jansson', static: portable)
# xxHash is compiled in, so that the runtime needs nothing but libc.
xxhash_dep = dependency('libxxhash', version: '>= 0.8').partial_dependency(
  compile_args: true, includes: true)

# Only CUDA's headers are needed to build; the driver and NVRTC are opened at run time.
cuda_root = get_option('toolkit')
if cuda_root == '' and for_wheel
  cuda_root = run_command(python, '-c', 'import nvidia.cu13 as cuda; print(cuda.__path__[0])',
                          check: false).stdout().strip()
endif
if cuda_root == ''
  cuda_root = run_command('tools/find-cuda.sh', meson.project_build_root(),
                          check: false).stdout().strip()
endif
if cuda_root == '' or not fs.exists(cuda_root / 'include/cuda.h')
  error('cuda.h was not found. Pass -Dtoolkit=DIR, or run `make`, which fetches it.')
endif
cuda_dep = declare_dependency(
  compile_args: cuda_root == '/usr' ? [] : ['-isystem', cuda_root / 'include'])

# On another machine, the build's toolkit may be a folder that anybody could make.
runtime_cuda_root = get_option('runtime_toolkit')
if runtime_cuda_root == ''
  runtime_cuda_root = portable ? '/usr/local/cuda' : cuda_root
endif

# embed.process('a/b.cu') defines `const char embedded_b_cu[]`, the file's text.
embed = generator(find_program('tools/generate/embed.sh'),
  output: '@PLAINNAME@.c', arguments: ['@INPUT@', '@OUTPUT@'])

install_headers('include/concordia.h')
doc_dir = get_option('datadir') / 'doc/concordia'
install_data('README.md', 'LICENSE', 'NOTICE', install_dir: doc_dir, install_tag: 'doc')
install_subdir('docs', install_dir: doc_dir, install_tag: 'doc')
install_data('examples/first.c', install_dir: doc_dir / 'examples', install_tag: 'doc')

subdir('base')
subdir('store')
subdir('ringbuf')
subdir('jit')
subdir('pkernel')
subdir('ckpt')
subdir('recovery')
subdir('api')
subdir('interpose')

runtime_lib = static_library('runtime',
  ringbuf_sources, jit_sources, pkernel_sources, ckpt_sources, recovery_sources, api_sources,
  interpose_sources, dependencies: [store_dep, image_headers])
runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: [store_dep, image_headers])

# Never unloaded: its threads and fork handlers outlive any dlclose.
concordia_lib = shared_library('concordia',
  link_whole: runtime_lib, dependencies: store_dep,
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'api/concordia.map',
              '-Wl,-z,nodelete'],
  link_depends: 'api/concordia.map',
  version: meson.project_version(), soversion: 0, install: true)
concordia_dep = declare_dependency(link_with: concordia_lib, include_directories: public_inc)

# The run path spares those who install elsewhere both ldconfig and LD_LIBRARY_PATH.
run_path = get_option('prefix') == '/usr' ? [] : ['-Wl,-rpath,${libdir}']
import('pkgconfig').generate(name: 'concordia', libraries: ['-L${libdir}', run_path, '-lconcordia'],
  description: 'Fault-tolerant runtime for LLM inference')

subdir('tools/softgpu')
subdir('examples')
subdir('tools/bench')
subdir('tools/ckptctl')
subdir('adapters')
alias_target('product', runtime_parts)

if not get_option('tests').disabled()
  subdir('tools/corpus')
  subdir('tools/gpu-kit')
  subdir('tests')
endif
