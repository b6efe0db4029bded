version: 1
name: review-panel
description: Five reviewers read a change side by side, and a sixth combines their findings. No file changes.
inputs:
  change: {type: string, default: the last commit, description: "What to review, such as main..HEAD."}
nodes:
  panel:
    type: map
    over: [correctness, security, performance, tests, documentation]
    as: aspect
    maxParallel: 5
    nodes:
      tries:
        type: loop
        max: 2
        nodes:
          review: {type: agent, sideEffect: none, promptFile: prompts/review.md}
          wrote: {type: verifier, needs: [review], run: [test, -s, "{{ run.artifacts }}/{{ aspect }}.md"]}

  report:
    type: loop
    needs: [panel]
    max: 2
    nodes:
      combine:
        type: agent
        sideEffect: none
        promptFile: prompts/combine.md
        output: {blocking: {type: integer, minimum: 0}}
      wrote: {type: verifier, needs: [combine], run: [test, -s, "{{ run.artifacts }}/report.md"]}

  done:
    type: terminal
    outcome: success
    needs: [report]
    output: {report: "{{ run.artifacts }}/report.md", blocking: "{{ report.combine.blocking }}"}
  incomplete: {type: terminal, outcome: failure, when: not panel.passed}
  no_report: {type: terminal, outcome: failure, when: not report.passed}
