follow_sources = files('difference.c', 'follower.c')
