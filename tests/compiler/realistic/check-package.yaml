version: 1
name: check-package
inputs: {package: string, strict: {type: boolean, default: false}}
nodes:
  tests: {type: verifier, run: [pytest, "{{ inputs.package }}"]}
  good: {type: terminal, outcome: success, needs: [tests], output: {revision: "{{ tests.revision }}"}}
  bad: {type: terminal, outcome: failure, when: not tests.passed, output: {log: "{{ tests.log }}"}}
