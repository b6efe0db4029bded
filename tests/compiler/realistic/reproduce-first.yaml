version: 1
name: reproduce-first
inputs: {issue: string}
nodes:
  write_test: {type: agent, prompt: "Write a failing test for {{ inputs.issue }}", output: {path: string}}
  red: {type: verifier, run: [pytest, "{{ write_test.path }}"], passExitCodes: [1], expires: false, settles: write_test}
  fix: {type: agent, needs: [red], continueFrom: write_test, protect: ["{{ write_test.path }}"], prompt: "{{ red.log }}"}
  green: {type: verifier, run: [pytest, "{{ write_test.path }}"], settles: fix}
  done: {type: terminal, outcome: success, needs: [green], output: {revision: "{{ green.revision }}"}}
  not_reproduced: {type: terminal, outcome: failure, when: not red.passed}
  not_fixed: {type: terminal, outcome: failure, when: not green.passed, output: {code: "{{ green.exitCode }}"}}
