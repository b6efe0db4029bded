version: 1
name: repair-machine
nodes:
  work:
    type: machine
    start: implement
    maxSteps: 30
    state:
      tries: {type: integer, default: 0, reduce: add}
      feedback: {type: string, default: ""}
    nodes:
      implement:
        type: agent
        continueFrom: implement
        prompt: "{{ state.feedback }} {{ tests.log | default('') }} {% if ask is defined %}{{ ask.note }}{% endif %}"
        patch: {tries: 1}
        next: tests
      tests:
        type: verifier
        run: make test
        settles: implement
        patch: {feedback: "{{ tests.log }}"}
        next:
          - {when: tests.passed, to: ask}
          - {when: state.tries >= 3, to: end}
          - {to: implement}
      ask:
        type: approval
        prompt: "{{ implement.text }}"
        output: {tag: string}
        next: [{when: ask.passed, to: tag}, {to: implement}]
      tag: {type: command, run: [git, tag, "{{ ask.tag }}"], next: end}
  done: {type: terminal, outcome: success, needs: [work], output: {steps: "{{ work.steps }}"}}
  failed: {type: terminal, outcome: failure, when: not work.passed, output: {log: "{{ work.tests.log }}"}}
