version: 1
name: issue-to-pr
description: Takes an issue to a change that has passed the tests and a review. Run it with --pr.
inputs:
  issue: {type: string, description: "Its title, then its text."}
  test_command: {type: array, items: string, default: [], description: "By default, the project's `test`."}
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

  work:
    type: loop
    when: triage.verdict == "accept"
    max: 4
    nodes:
      implement:
        type: agent
        continueFrom: previous.implement
        prompt: |
          Resolve this issue, with a test that shows it. Do not commit. Then sum up the whole change.

          {{ inputs.issue }}

          The plan: {{ triage.notes }}
          {% if previous.review is defined %}The reviewer said: {{ previous.review.comments }}
          {% elif previous is defined %}The tests said: {{ previous.tests.log }}
          {% endif %}
        output: {summary: string}
      tests:
        type: verifier
        run: ["{{ inputs.test_command }}"]
        settles: implement
      review:
        type: agent
        sideEffect: none
        needs: [tests]
        prompt: |
          Review the change in this checkout. Approve it only if it resolves the issue and weakens no test.

          {{ inputs.issue }}
        output: {approved: boolean, comments: string}
      approved: {type: gate, condition: review.approved}

  done:
    type: terminal
    outcome: success
    needs: [work]
    output: {summary: "{{ work.implement.summary }}"}
  declined:
    type: terminal
    outcome: failure
    when: triage.verdict == "decline"
    output: {reason: "{{ triage.notes }}"}
  gave_up: {type: terminal, outcome: failure, when: not work.passed}
  no_tests: {type: terminal, outcome: failure, when: not has_tests.passed}
