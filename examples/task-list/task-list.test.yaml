cases:
  - name: each item is committed once its tests pass
    inputs: &inputs {test_command: [make, test]}
    results:
      <<: &done
        open_items: {stdout: "Add --verbose\nAdd --quiet\n"}
        each[0]/work/ticked: &first {stdout: "Add --verbose\n"}
        each[1]/work/ticked_before: *first
        each[1]/work/ticked: {stdout: "Add --verbose\nAdd --quiet\n"}
        each/work/change/work/changes: &work {files: [TASKS.md, cli.py], tests: []}
        each/work/change/work/tests: {passed: true}
        each/work/change/work/review: {approved: true, summary: Good., findings: []}
        each/work/change/made: *work
      each/work/change/work/tests: [{passed: false, log: 1 failed}, {passed: true}]
    expect: {outcome: success, output: {items: [Add --verbose, Add --quiet]}}

  - name: an item that never passes stops the list
    inputs: *inputs
    results:
      <<: *done
      each/work/change/work/tests: {passed: false}
    expect: {outcome: failure, terminal: stuck, output: {item: Add --verbose}}

  - name: an item for which nothing changed is not done
    inputs: *inputs
    results:
      <<: *done
      each[1]/work/change/made: {files: [], tests: []}
    expect: &second_is_stuck {outcome: failure, terminal: stuck, output: {item: Add --quiet}}

  - name: a tick alone is not enough
    inputs: *inputs
    results:
      <<: *done
      each[1]/work/change/made: {files: [TASKS.md], tests: []}
    expect: *second_is_stuck

  - name: a tick in another box does not count
    inputs: *inputs
    results:
      <<: *done
      each[1]/work/ticked: {stdout: "Add --verbose\nAdd --colour\n"}
    expect: *second_is_stuck

  - name: nor does an earlier tick of an item with the same text
    inputs: *inputs
    results:
      <<: *done
      each[1]/work/ticked_before: {stdout: "Add --verbose\nAdd --quiet\n"}
    expect: *second_is_stuck

  - name: work that passes only with a test changed needs a person's yes
    inputs: *inputs
    results:
      <<: *done
      each/work/change/work/changes: {files: [TASKS.md, test_cli.py], tests: [test_cli.py]}
      each/work/change/as_before/tests: {passed: false, log: 1 failed}
      each/work/change/ask: [{passed: true}, {passed: false}]
    expect: *second_is_stuck

  - name: a list with no open item starts no agent
    inputs: *inputs
    results:
      open_items: {stdout: ""}
    expect: {outcome: success, output: {items: []}, path: [open_items]}

  - name: no agent starts without tests
    inputs: {}
    expect: {outcome: failure, terminal: no_tests, path: []}
