# yaml-language-server: $schema=../cases.schema.json
# `graphx test` runs these on the real engine. Nothing is executed and no token is spent.
cases:
  - name: the tests pass in round two
    inputs: {task: Fix the parser}
    results:
      work/tests: [{passed: false, log: 1 failed}, {passed: true}]
    expect:
      outcome: success
      output: {rounds: 2}
      path: ["work[1]/implement", "work[1]/tests", "work[2]/implement", "work[2]/tests"]

  - name: it gives up after three rounds
    inputs: {task: Fix the parser}
    results:
      work/tests: {passed: false}
    expect: {outcome: failure, terminal: gave_up}

  - name: it gives up sooner if the agent changes nothing
    inputs: {task: Fix the parser}
    unchanged: [work/implement]
    results:
      work/tests: {passed: false}
    expect:
      outcome: failure
      output: {reason: "The tests still fail, and nothing was changing."}
