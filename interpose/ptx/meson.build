ptx_sources = files('calls.c', 'fusion.c', 'hold_points.c', 'holds.c', 'instruction.c',
  'instrument.c', 'labels.c', 'lexer.c', 'loops.c', 'marks.c', 'module.c', 'neighbours.c',
  'output.c', 'parse_body.c', 'parse_module.c', 'tables.c', 'vocabulary.c', 'writers.c')

# Part of the key of each cached module, so that no build is served another's rewriting.
ptx_digest = custom_target('instrumenter-digest', output: 'digest.h', capture: true,
  input: [ptx_sources, files('device_hooks.h', 'fusion.h', 'instruction.h', 'labels.h', 'lexer.h',
    'module.h', 'output.h', 'parser.h', 'ptx.h', 'tables.h', '../../pkernel/cards.h')],
  command: [find_program('../../tools/generate/digest.sh'), 'INSTRUMENTER_DIGEST', '@INPUT@'])
interpose_sources += [ptx_sources, ptx_digest, files('parameters.c')]
