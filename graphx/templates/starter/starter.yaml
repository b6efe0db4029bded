# yaml-language-server: $schema=../workflow.schema.json
version: 1
name: starter
description: Do a task, and keep at it until the tests pass.
inputs:
  task: {type: string, description: What to do}
  test_command: {type: string, description: The shell command that runs the tests, default: make test}
nodes:
  work:
    type: loop
    max: 3
    # Give up sooner if two rounds in a row change no file.
    patience: 2
    nodes:
      implement:
        type: agent
        prompt: |
          {{ inputs.task }}
          {% if previous is defined %}
          After your last try, the tests said:
          {{ previous.tests.log }}
          {% endif %}
      tests:
        type: verifier
        run: [sh, -c, "{{ inputs.test_command }}"]
        # Nothing else may touch the files between the edit and its tests.
        settles: implement
  done: {type: terminal, outcome: success, needs: [work], output: {rounds: "{{ work.rounds }}"}}
  gave_up:
    type: terminal
    outcome: failure
    when: not work.passed
    output:
      reason: The tests still fail{{ ", and nothing was changing" if work.stalled else "" }}.
