ckpt_sources = files(
  'changes.c', 'checkpoint.c', 'commit.c', 'device.c', 'epoch.c', 'ranges.c', 'region.c',
  'sealer.c', 'tracker.c', 'view.c')
