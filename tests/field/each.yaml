version: 1
name: each
description: Build each feature in a worktree of its own, and commit those that pass.
inputs:
  features: {type: array, items: {type: string}}
  suite: string
  protect: {type: array, items: {type: string}}
  copy: {type: array, items: {type: string}}
nodes:
  each:
    type: map
    over: inputs.features
    nodes:
      work:
        type: worktree
        copy: "{{ inputs.copy }}"
        nodes:
          implement:
            type: agent
            protect: "{{ inputs.protect }}"
            prompt: "Build <your_share>{{ item }}</your_share>, and leave the tests alone."
          changes:
            type: function
            needs: [implement]
            sideEffect: none
            call: graphx.templates.work:changes
            output: {files: array, tests: array}
          changed: {type: gate, condition: changes.files | length > 0}
          tests: {type: verifier, needs: [changed], run: [sh, -c, "{{ inputs.suite }}"]}
      land: {type: merge, from: work, commit: "Add {{ item }}"}
  done: {type: terminal, outcome: success, needs: [each]}
  not_done: {type: terminal, outcome: failure, when: not each.passed}
