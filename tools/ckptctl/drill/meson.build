drill_sources = files('attempt.c', 'failure.c', 'instance.c', 'ledger.c', 'offsite.c', 'plan.c',
  'report_json.c', 'report_junit.c', 'report_text.c', 'resumption.c', 'rounds.c', 'show.c',
  'site.c', 'strike.c', 'takeover.c', 'verdict.c')
