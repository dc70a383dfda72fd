recovery_sources = files('batches.c', 'board.c', 'call_journal.c', 'loader.c', 'restore.c',
  'group/agreement.c', 'group/cut.c', 'group/group.c', 'group/meeting.c', 'group/post.c',
  'standby/reflection.c', 'standby/standby.c')
