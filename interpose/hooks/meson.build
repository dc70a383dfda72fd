interpose_sources += files('context_ends.c', 'copy_plans.c', 'hooks.c', 'plan.c', 'seen.c',
  'witness.c')
