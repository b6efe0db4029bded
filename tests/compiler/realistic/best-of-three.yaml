version: 1
name: best-of-three
inputs: {task: string}
nodes:
  tries:
    type: map
    over: "[1, 2, 3]"
    maxParallel: 3
    onFailure: continue
    nodes:
      tree:
        type: worktree
        copy: [.env]
        nodes:
          implement: {type: agent, prompt: "{{ inputs.task }} (variant {{ item }})"}
          tests: {type: verifier, run: make test, settles: implement}
  pick:
    type: agent
    sideEffect: none
    when: tries.items | selectattr("passed") | list | length > 0
    prompt: "{% for t in tries.items if t.passed %}{{ t.tree.path }}: {{ t.tree.implement.text }}{% endfor %}"
    output: {best: integer}
  done: {type: terminal, outcome: success, needs: [pick], output: {path: "{{ tries.items[pick.best].tree.path | default('') }}"}}
  none_passed: {type: terminal, outcome: failure, when: tries.items | selectattr("passed") | list | length == 0}
