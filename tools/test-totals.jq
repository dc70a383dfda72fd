# Turns meson's testlog.json into a list of skips, one of failures, and a line of totals. A Check program or a run
# of pytest counts as its test cases, any other program as one test, and every "SKIP: " line as a skip.

def lines: "\(.stdout // "")\n\(.stderr // "")" | split("\n")[];

def skips:
    [lines | select(startswith("SKIP: ")) | ltrimstr("SKIP: ")] as $reasons
    | if .result == "SKIP" and $reasons == [] then ["no reason given"] else $reasons end;

# Last in the output, where a CI service that keeps only the end still shows them.
def failures:
    select(.result | IN("OK", "SKIP", "EXPECTEDFAIL") | not)
    | [lines | select(test(":[0-9]+:[FE]:|Sanitizer|runtime error|^(FAILED|ERROR) tests/"))] as $named
    | if $named == [] then [lines | select(. != "")][-5:] else $named[:5] end | .[] | .[:500];

def check_totals:
    [lines | capture("^[0-9]+%: Checks: (?<run>[0-9]+), Failures: (?<failures>[0-9]+), Errors: (?<errors>[0-9]+)")
     | map_values(tonumber)] | last;

def pytest_totals:
    [lines | capture("^TOTALS: (?<passed>[0-9]+) passed, (?<failed>[0-9]+) failed$") | map_values(tonumber)] | last;

def totals:
    (skips | length) as $skipped
    | check_totals as $check
    | pytest_totals as $pytest
    | (if .result | IN("OK", "SKIP", "EXPECTEDFAIL") then 0 else 1 end) as $program_failed
    | if $check then
          # A program can fail although its cases passed, and Check counts a skipped case as passed.
          ($check.failures + $check.errors) as $failed
          | {passed: ([$check.run - $failed - $skipped, 0] | max),
             failed: ([$failed, $program_failed] | max)}
      elif $pytest then
          {passed: $pytest.passed, failed: ([$pytest.failed, $program_failed] | max)}
      else
          {passed: (if .result == "SKIP" then 0 else 1 - $program_failed end),
           failed: $program_failed}
      end
    | .skipped = $skipped;

(.[] | .name as $name | skips[] | "SKIP: \($name): \(.)"),
(.[] | .name as $name | failures | "FAIL: \($name): \(.)"),
(map(totals) | "\(map(.passed) | add) passed, \(map(.failed) | add) failed, \(map(.skipped) | add) skipped")
