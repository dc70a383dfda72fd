# NVRTC compiles these at run time; generation.c names them again.
pkernel_sources = files(
  'chooser.c', 'compute.c', 'executor.c', 'gates.c', 'generation.c', 'granule_hash.c', 'lane.c',
  'memory.c', 'parking.c', 'plan_builder.c', 'residence.c', 'routes.c',
) + [embed.process(
  'device/inline.cu', 'device/memory.cuh', 'device/move.cuh', 'device/resident.cu',
  'device/scan.cuh', 'device/select.cuh', 'device/steps.cuh', 'device/trace.cuh',
  'device/view.cuh', 'cards.h', 'control.h', 'plan.h', '../base/portable.h',
  '../jit/shape.h', '../ringbuf/ring.h',
)]
