cases:
  - name: the tests say no, then the reviewer, and the third round passes
    inputs: &inputs {issue: Dates before 1970 crash the parser, test_command: [make, test]}
    results:
      triage: &accepted {verdict: accept, notes: Use signed seconds.}
      work/implement: &implemented {summary: Seconds are signed.}
      work/tests: [{passed: false, log: 1 failed}, {passed: true}]
      work/review: [{approved: false, comments: Add a test.}, {approved: true, comments: Good.}]
    expect:
      outcome: success
      output: {summary: Seconds are signed.}

  - name: a declined issue changes nothing
    inputs: *inputs
    results:
      triage: {verdict: decline, notes: It is a question.}
    expect: {outcome: failure, terminal: declined, path: [triage]}

  - name: tests that never pass end it
    inputs: *inputs
    results:
      triage: *accepted
      work/implement: *implemented
      work/tests: {passed: false}
    expect: {outcome: failure, terminal: gave_up}

  - name: no agent starts without tests
    inputs: {issue: Anything}
    expect: {outcome: failure, terminal: no_tests, path: []}
