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
      review: {type: agent, sideEffect: none, promptFile: prompts/review.md}
      wrote: {type: verifier, needs: [review], run: [test, -s, "{{ run.artifacts }}/{{ aspect }}.md"]}

  combine:
    type: agent
    sideEffect: none
    needs: [panel]
    promptFile: prompts/combine.md
    output: {blocking: {type: integer, minimum: 0}}

  done:
    type: terminal
    outcome: success
    output: {report: "{{ run.artifacts }}/report.md", blocking: "{{ combine.blocking }}"}
  incomplete: {type: terminal, outcome: failure, when: not panel.passed}
