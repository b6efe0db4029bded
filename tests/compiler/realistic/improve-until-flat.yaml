version: 1
name: improve-until-flat
inputs: {rounds: {type: integer, default: 5}, limit: {type: string, default: 10m}}
nodes:
  baseline: {type: function, call: bench.py:measure, sideEffect: none, output: {seconds: number}}
  tune:
    type: loop
    max: "{{ inputs.rounds }}"
    until: measure.seconds < baseline.seconds * 0.8 or (previous is defined and measure.seconds >= previous.measure.seconds)
    nodes:
      change:
        type: agent
        timeout: "{{ inputs.limit }}"
        prompt: "Now at {{ previous.measure.seconds | default(baseline.seconds) }} s. {{ previous.change.text if round > 1 }}"
      measure: {type: function, call: bench.py:measure, sideEffect: none, needs: [change], output: {seconds: number}}
  done: {type: terminal, outcome: success, needs: [tune], output: {gain: "{{ 1 - tune.measure.seconds / baseline.seconds }}"}}
