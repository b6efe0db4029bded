cases:
  - name: five reviews are combined
    results:
      panel/wrote: {passed: true}
      combine: {blocking: 2}
    expect: {outcome: success, terminal: done}

  - name: nothing is combined if a reviewer wrote nothing
    results:
      panel/wrote: {passed: true}
      "panel[3]/wrote": {passed: false}
    expect: {outcome: failure, terminal: incomplete}
