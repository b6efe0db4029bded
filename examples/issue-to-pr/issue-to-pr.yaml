version: 1
name: issue-to-pr
description: Takes an issue to a change that has passed the tests and a review. Run it with --pr.
inputs:
  issue: {type: string, description: "Its title, then its text."}
  test_command: {type: array, items: string, default: [], description: "By default, the project's `test`."}
  ask: {type: boolean, default: false, description: "Let the agent ask you questions. Not for an unattended run."}
nodes:
  has_tests:
    type: gate
    description: The project has a `test`, or test_command is given.
    condition: inputs.test_command | length > 0

  triage:
    type: agent
    sideEffect: none
    needs: [has_tests]
    prompt: |
      Is this issue clear enough to act on, and is it about this repository? If so, plan the change.

      {{ inputs.issue }}
    output:
      verdict: {enum: [accept, decline]}
      notes: {type: string, description: "The plan, or the reason to decline."}

  # The template fails if nothing changed, and asks a person if the work passes only with the tests changed.
  change:
    type: workflow
    when: triage.verdict == "accept"
    uses: review
    with:
      rounds: 4
      ask: "{{ inputs.ask }}"
      test_command: "{{ inputs.test_command }}"
      task: |
        Resolve this issue, with a test that shows it.

        {{ inputs.issue }}

        The plan: {{ triage.notes }}

  done:
    type: terminal
    outcome: success
    needs: [change]
    output: {review: "{{ change.review }}", test_changes: "{{ change.test_changes }}"}
  declined:
    type: terminal
    outcome: failure
    when: triage.verdict == "decline"
    output: {reason: "{{ triage.notes }}"}
  gave_up:
    type: terminal
    outcome: failure
    when: not change.passed
    output: {reason: "{{ change.reason }}"}
  no_tests: {type: terminal, outcome: failure, when: not has_tests.passed}
