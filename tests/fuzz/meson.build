# A target is NAME.c. It starts from the fixtures and from inputs/NAME/, which holds its own seeds
# and whatever has made it fail. Without -Dfuzz=true it only replays those.
fuzz_targets = []
foreach name : ['image', 'cubin', 'scan', 'ptx', 'store']
  sources = [name + '.c', name == 'scan' ? scan_sources : []]
  if get_option('fuzz')
    fuzz_targets += executable('fuzz_' + name, sources, dependencies: runtime_dep,
      link_args: '-fsanitize=fuzzer')
  else
    inputs = meson.current_source_dir() / 'inputs' / name
    test('replay_' + name, executable('replay_' + name, sources, 'replay.c', dependencies: runtime_dep),
      args: [meson.project_source_root() / 'tests/image/fixtures', fs.is_dir(inputs) ? inputs : []],
      suite: 'fuzz', timeout: 600)
  endif
endforeach

if get_option('fuzz')
  alias_target('fuzzers', fuzz_targets)
endif
