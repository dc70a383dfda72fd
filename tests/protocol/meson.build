check_protocol = find_program('check.sh')
# Two commits beside a task take minutes, so `make soak` checks that.
test('two commits', check_protocol, args: ['sound', '-DTASKS=0'], suite: ['protocol', 'slow'],
  timeout: 900)
test('a commit and a task', check_protocol, args: ['sound', '-DCOMMITS=1'], suite: 'protocol',
  timeout: 900)
foreach fault : ['PUBLISH_EARLY', 'COUNT_LATE', 'ACCEPT_FIRST', 'OPEN_EARLY', 'OPEN_WITHOUT_VOIDING',
                 'NO_KEEPER']
  test('finds ' + fault.to_lower(), check_protocol,
    args: ['faulty', '-DCOMMITS=1', '-DFAULT_' + fault], suite: 'protocol', timeout: 900)
endforeach
