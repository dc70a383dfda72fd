# Only their headers are needed to build; the libraries are opened at run time.
image_headers = []
foreach name : ['libelf', 'liblz4', 'libzstd']
  image_headers += dependency(name).partial_dependency(compile_args: true, includes: true)
endforeach

interpose_sources += files('choose.c', 'cubin.c', 'cubin_header.c', 'elf_file.c', 'fatbin.c',
  'image.c', 'libraries.c', 'target.c', 'unpack.c')

# For tools that look into files. The runtime is only ever handed images.
scan_sources = files('archive.c', 'scan.c')
