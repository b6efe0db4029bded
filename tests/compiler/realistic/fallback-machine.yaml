version: 1
name: fallback-machine
nodes:
  fetch:
    type: machine
    start: primary
    maxSteps: 6
    state: {body: {type: string, default: ""}}
    nodes:
      primary:
        type: command
        run: ./fetch primary
        onFailure: continue
        patch: {body: "{{ primary.stdout }}"}
        next: [{when: primary.passed, to: parse}, {to: explain}]
      explain: {type: llm, model: small, prompt: "Explain {{ primary.error.message }}", next: end}
      parse: {type: command, run: ./parse, stdin: "{{ primary.stdout }}", next: end}
  done: {type: terminal, outcome: success, always: [fetch], output: {body: "{{ fetch.state.body }}"}}
