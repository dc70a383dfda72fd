drill_sources = files('attempt.c', 'failure.c', 'ledger.c', 'instance.c', 'plan.c', 'report_json.c',
  'report_junit.c', 'report_text.c', 'resumption.c', 'rounds.c', 'show.c', 'site.c', 'strike.c',
  'verdict.c')
