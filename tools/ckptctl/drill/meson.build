drill_sources = files('attempt.c', 'plan.c', 'report_json.c', 'report_junit.c', 'report_text.c',
  'rounds.c', 'show.c', 'verdict.c')
