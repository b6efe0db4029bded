version: 1
name: sequential
description: Run prompts one after another, each in a new agent that sees the answer before it.

inputs:
  prompts:
    type: array
    items: {type: string, pattern: '\S'}
    minItems: 1
    description: The steps, in order. Each may change files. The first that fails ends the run.
  test_command:
    type: [string, array]
    items: {type: string}
    # So that a list with a slip in its JSON is not run as a script.
    pattern: '^$|^\s*([^\s\[]|\[\[? )'
    default: []
    description: The tests, which must pass after the last step. By default, the project's `test`. Empty means none.
  ask:
    type: boolean
    default: true
    description: Let an agent stop and ask you a question. Turn it off for a run that nobody attends.

nodes:
  steps:
    type: map
    over: inputs.prompts
    as: instruction
    sequential: true
    nodes:
      step:
        type: agent
        # A controller's task cannot have the tool.
        ask: '{{ inputs.ask and run.dispatch == "host" }}'
        prompt: |
          {{ instruction }}

          ---
          This is step {{ index + 1 }} of {{ inputs.prompts | length }}. Do this step only.
          {% if inputs.ask and run.dispatch == "host" -%}
          Call `ask_user` only for a choice that is the user's to make, that neither the task nor the code
          settles, and where a wrong guess would waste the work. Decide all else yourself.
          {%- else -%}
          Nobody can answer questions.
          {%- endif %}
          Say what you assumed.
          {%- if index + 1 < inputs.prompts | length %}
          The next step's agent sees the files and your final message, and nothing else, so make it complete.
          {%- endif %}
          {%- if previous is defined %}

          The step before yours answered:

          <previous_answer>
          {{ previous.step.text }}
          </previous_answer>
          {%- endif %}

  tests:
    type: verifier
    needs: [steps]
    when: inputs.test_command | length > 0
    run: ['{{ ["sh", "-c", inputs.test_command] if inputs.test_command is string else inputs.test_command }}']

  done:
    type: terminal
    outcome: success
    needs: [steps]
    after: [tests]
    output: {answer: "{{ steps.items[-1].step.text }}"}

  tests_fail:
    type: terminal
    outcome: failure
    when: not tests.passed
    output:
      reason: The tests fail after the last step.
      answer: "{{ steps.items[-1].step.text }}"
      log: "{{ tests.log }}"
