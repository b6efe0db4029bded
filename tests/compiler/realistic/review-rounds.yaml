version: 1
name: review-rounds
inputs: {task: string}
agents:
  default: {model: gpt-5, effort: high}
  reviewer: {sideEffect: none, provider: opencode}
nodes:
  plan: {type: agent, sideEffect: none, prompt: "Plan: {{ inputs.task }}"}
  work:
    type: loop
    max: 4
    until: tests.passed and review.approved
    nodes:
      implement:
        type: agent
        continueFrom: previous.implement
        prompt: |
          {{ plan.text }}
          {% if previous is defined %}
          {% if not previous.tests.passed %}{{ previous.tests.log }}{% else %}{{ previous.review.notes | join("\n") }}{% endif %}
          {% endif %}
      tests: {type: verifier, run: make test, settles: implement}
      review:
        type: agent
        agent: reviewer
        needs: [tests]
        prompt: "Round {{ round }}. Review: {{ implement.text }}"
        output: {approved: boolean, notes: {type: array, items: {type: string}}}
  done: {type: terminal, outcome: success, needs: [work], output: {notes: "{{ work.review.notes }}"}}
  gave_up:
    type: terminal
    outcome: failure
    when: not work.passed
    output: {log: "{{ work.tests.log }}", notes: "{{ work.review.notes | default([]) }}"}
