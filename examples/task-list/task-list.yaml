version: 1
name: task-list
description: Works off the open items of a Markdown task list, with one commit for each.
inputs:
  list: {type: string, default: TASKS.md}
  test_command: {type: array, items: string, default: [], description: "By default, the project's `test`."}
nodes:
  has_tests:
    type: gate
    description: The project has a `test`, or test_command is given.
    condition: inputs.test_command | length > 0

  open_items:
    type: command
    sideEffect: none
    needs: [has_tests]
    run: [sed, -n, 's/^[-*] \[ \] //p', "{{ inputs.list }}"]

  each:
    type: map
    over: open_items.stdout | lines
    as: task
    sequential: true
    nodes:
      work:
        type: worktree
        nodes:
          tries:
            type: loop
            max: 3
            nodes:
              implement:
                type: agent
                prompt: |
                  Do this item of {{ inputs.list }} and no other, and tick its box. Do not commit.

                  {{ task }}
                  {% if previous is defined %}The tests said: {{ previous.tests.log }}{% endif %}
              tests:
                type: verifier
                run: ["{{ inputs.test_command }}"]
                settles: implement
      commit: {type: merge, from: work, commit: "{{ task }}"}

  done: {type: terminal, outcome: success, needs: [each], output: {items: "{{ each.items | length }}"}}
  stuck: {type: terminal, outcome: failure, when: not each.passed}
  no_tests: {type: terminal, outcome: failure, when: not has_tests.passed}
