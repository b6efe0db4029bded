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
          ticked_before: &ticked
            type: command
            sideEffect: none
            run: [sed, -n, 's/^[-*] \[[xX]\] //p', "{{ inputs.list }}"]
          change:
            type: workflow
            needs: [ticked_before]
            uses: review
            with:
              rounds: 3
              test_command: "{{ inputs.test_command }}"
              task: |
                Do this item of {{ inputs.list }} and no other. Then tick its box, and leave its text as it is.

                {{ task }}
          ticked: {<<: *ticked, needs: [change]}
          is_ticked:
            type: gate
            description: The item's box is ticked, and not just an earlier one with the same text.
            condition: >-
              task in ticked.stdout | lines
              and ticked.stdout | lines | length > ticked_before.stdout | lines | length
          is_more_than_a_tick: {type: gate, needs: [change], condition: change.files | length > 1}
      commit: {type: merge, from: work, commit: "{{ task }}"}

  done: {type: terminal, outcome: success, needs: [each], output: {items: "{{ open_items.stdout | lines }}"}}
  stuck: {type: terminal, outcome: failure, when: not each.passed, output: {item: "{{ each.items[-1].item }}"}}
  no_tests: {type: terminal, outcome: failure, when: not has_tests.passed}
