follow_sources = []
