version: 1
name: optional-steps
inputs: {lint: {type: boolean, default: true}, reviewer: {type: [string, "null"], default: null}}
nodes:
  build: {type: command, run: make, onFailure: continue, retry: {maxAttempts: 2, restore: true}}
  lint: {type: verifier, when: inputs.lint, needs: [build], run: make lint}
  notify:
    type: command
    when: inputs.reviewer is not none
    sideEffect: external
    always: [lint]
    run: [./notify, "{{ inputs.reviewer | lower }}", "{{ lint.log if lint is defined and lint.error is none else 'no lint' }}"]
  diagnose: {type: agent, sideEffect: none, when: not build.passed, prompt: "{{ build.error.message }}"}
  done: {type: terminal, outcome: success, needs: [build], after: [lint]}
  broken: {type: terminal, outcome: failure, needs: [diagnose], output: {why: "{{ diagnose.text }}", code: "{{ build.error.code }}"}}
