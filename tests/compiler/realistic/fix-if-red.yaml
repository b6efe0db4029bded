version: 1
name: fix-if-red
nodes:
  before: {type: verifier, run: make test}
  fix: {type: agent, when: not before.passed, prompt: "{{ before.log }}"}
  after_fix: {type: verifier, run: make test, env: {WAS: "{{ before.exitCode }}"}, settles: fix}
  already: {type: terminal, outcome: success, needs: [before]}
  fixed: {type: terminal, outcome: success, needs: [after_fix]}
  broken: {type: terminal, outcome: failure, when: not after_fix.passed}
