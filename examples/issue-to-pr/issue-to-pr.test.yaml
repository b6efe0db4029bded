cases:
  - name: the tests say no, then the reviewer, and the third round passes
    inputs: &inputs {issue: Dates before 1970 crash the parser, test_command: [make, test]}
    results:
      <<: &resolved
        triage: {verdict: accept, notes: Use signed seconds.}
        change/work/changes: &work {files: [parse.py, test_epoch.py], tests: []}
        change/work/tests: {passed: true}
        change/work/review: &approved {approved: true, summary: Seconds are signed., findings: []}
        change/made: *work
      change/work/tests: [{passed: false, log: 1 failed}, {passed: true}]
      change/work/review: [{approved: false, summary: Not yet., findings: [Add a test.]}, *approved]
    expect:
      outcome: success
      output: {review: Seconds are signed., test_changes: []}

  - name: a declined issue changes nothing
    inputs: *inputs
    results:
      triage: {verdict: decline, notes: It is a question.}
    expect: {outcome: failure, terminal: declined, path: [triage]}

  - name: tests that never pass end it
    inputs: *inputs
    results:
      <<: *resolved
      change/work/tests: {passed: false}
    expect: {outcome: failure, terminal: gave_up}

  - name: no change is a failure, though the tests pass and the reviewer approves
    inputs: *inputs
    results:
      <<: *resolved
      change/work/changes: &nothing {files: [], tests: []}
      change/made: *nothing
    expect: {outcome: failure, output: {reason: The agent changed nothing.}}

  - name: work that passes only with a test changed needs a person's yes
    inputs: *inputs
    results:
      <<: *resolved
      change/work/changes: {files: [parse.py, test_parse.py], tests: [test_parse.py]}
      change/as_before/tests: {passed: false, log: 1 failed}
      change/ask: {passed: false}
    expect: {outcome: failure, terminal: gave_up}

  - name: no agent starts without tests
    inputs: {issue: Anything}
    expect: {outcome: failure, terminal: no_tests, path: []}
