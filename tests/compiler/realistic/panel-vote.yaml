version: 1
name: panel-vote
inputs:
  angles: {type: array, items: {type: string}, default: [security, style, tests]}
  quorum: {type: integer, default: 2}
nodes:
  diff: {type: command, sideEffect: none, run: git diff}
  panel:
    type: map
    over: inputs.angles
    as: angle
    when: diff.stdout | trim != ""
    nodes:
      review:
        type: agent
        sideEffect: none
        prompt: "As a {{ angle }} reviewer: {{ diff.stdout | truncate(9000) }}"
        output: {vote: {enum: [yes, no]}, score: number}
  enough:
    type: gate
    condition: panel.items | selectattr("review.vote", "==", "yes") | list | length >= inputs.quorum
  done:
    type: terminal
    outcome: success
    needs: [enough]
    output: {mean: "{{ (panel.items | map(attribute='review.score') | sum / panel.items | length) | round(1) }}"}
  refused: {type: terminal, outcome: failure, when: not enough.passed}
  empty: {type: terminal, outcome: success, when: diff.stdout | trim == ""}
