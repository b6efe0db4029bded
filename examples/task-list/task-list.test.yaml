cases:
  - name: each item is committed once its tests pass
    inputs: &inputs {test_command: [make, test]}
    results:
      open_items: &two {stdout: "Add --verbose\nAdd --quiet\n"}
      each/work/tries/tests: [{passed: false, log: 1 failed}, {passed: true}]
    expect: {outcome: success, output: {items: 2}}

  - name: an item that never passes stops the list
    inputs: *inputs
    results:
      open_items: *two
      each/work/tries/tests: {passed: false}
    expect: {outcome: failure, terminal: stuck}

  - name: a list with no open item starts no agent
    inputs: *inputs
    results:
      open_items: {stdout: ""}
    expect: {outcome: success, output: {items: 0}, path: [open_items]}

  - name: no agent starts without tests
    inputs: {}
    expect: {outcome: failure, terminal: no_tests, path: []}
