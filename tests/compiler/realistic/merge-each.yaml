version: 1
name: merge-each
inputs: {modules: {type: array, items: {type: string}}}
nodes:
  each:
    type: map
    over: inputs.modules
    nodes:
      work:
        type: worktree
        nodes:
          port: {type: agent, prompt: "Port {{ item }}", provider: acp, command: [my-agent, --acp], network: true, files: ["{{ item }}"]}
          tests: {type: verifier, run: [pytest, "{{ item }}"], settles: port}
      land: {type: merge, from: work, commit: "Port {{ item }}", onFailure: continue}
      note:
        type: llm
        model: small
        when: not land.passed
        prompt: "{{ land.error.message }} {{ land.conflicts }}"
  suite: {type: verifier, run: pytest, always: [each]}
  done:
    type: terminal
    outcome: success
    needs: [suite]
    output:
      files: "{{ each.items | selectattr('passed') | map(attribute='land.files') | list }}"
      logs: "{% for e in each.items if not e.work.passed %}{{ e.work.tests.log }}{% endfor %}"
