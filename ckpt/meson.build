ckpt_sources = files(
  'audit.c', 'changes.c', 'checkpoint.c', 'commit.c', 'device.c', 'epoch.c',
  'region.c', 'sealer.c', 'tracing.c', 'tracker.c', 'view.c')
