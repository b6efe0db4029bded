version: 1
name: settle-after-setup
inputs: {quick: {type: boolean, default: false}}
nodes:
  detect: {type: command, sideEffect: none, run: ./detect, output: {test: {type: array, items: {type: string}}}}
  install: {type: command, when: not inputs.quick, run: make deps}
  plan: {type: agent, sideEffect: none, needs: [detect], after: [install], prompt: Plan.}
  fix:
    type: loop
    max: 3
    nodes:
      implement: {type: agent, prompt: "{{ plan.text }}"}
      tests: {type: verifier, needs: [implement], run: ["{{ detect.test }}"], settles: implement}
  polish: {type: agent, needs: [fix], prompt: "Tidy up. {{ plan.text }}"}
  again: {type: verifier, needs: [fix], run: ["{{ detect.test }}"], settles: polish}
  done: {type: terminal, outcome: success, needs: [again]}
