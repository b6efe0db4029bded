version: 1
name: sequential
description: Run prompts one after another, each in a new agent that sees the answer before it.

inputs:
  prompts:
    type: array
    items: {type: string, pattern: '\S'}
    minItems: 1
    description: The steps, in order. Each may change files. The first that fails ends the run.

nodes:
  steps:
    type: map
    over: inputs.prompts
    as: instruction
    sequential: true
    nodes:
      step:
        type: agent
        prompt: |
          {{ instruction }}

          ---
          This is step {{ index + 1 }} of {{ inputs.prompts | length }}. Do this step only. Nobody can answer
          questions, so decide for yourself and say what you assumed.
          {%- if index + 1 < inputs.prompts | length %}
          The next step's agent sees the files and your final message, and nothing else, so make it complete.
          {%- endif %}
          {%- if previous is defined %}

          The step before yours answered:

          <previous_answer>
          {{ previous.step.text }}
          </previous_answer>
          {%- endif %}

  done:
    type: terminal
    outcome: success
    needs: [steps]
    output: {answer: "{{ steps.items[-1].step.text }}"}
