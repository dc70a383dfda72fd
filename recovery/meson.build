recovery_sources = files('call_journal.c', 'loader.c', 'restore.c')
