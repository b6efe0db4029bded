cases:
  - name: five reviews are combined
    results: &written
      panel/tries/wrote: {passed: true}
      report/combine: {blocking: 2}
      report/wrote: {passed: true}
    expect: &combined {outcome: success, output: {report: /artifacts/report.md, blocking: 2}}

  - name: an agent that wrote nothing is asked again
    results:
      <<: *written
      panel[3]/tries[1]/wrote: {passed: false}
      report/wrote: [{passed: false}, {passed: true}]
    expect: *combined

  - name: nothing is combined if a reviewer never writes
    results:
      <<: *written
      panel[3]/tries[1]/wrote: {passed: false}
      panel[3]/tries[2]/wrote: {passed: false}
    expect: {outcome: failure, terminal: incomplete}

  - name: a count without a report is a failure
    results:
      <<: *written
      report/wrote: {passed: false}
    expect: {outcome: failure, terminal: no_report}
