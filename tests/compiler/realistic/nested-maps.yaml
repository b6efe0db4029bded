version: 1
name: nested-maps
inputs:
  matrix: {type: object, additionalProperties: {type: array, items: {type: string}}}
nodes:
  systems:
    type: map
    over: inputs.matrix | list
    as: system
    onFailure: continue
    nodes:
      versions:
        type: map
        over: inputs.matrix[system]
        as: release
        nodes:
          test: {type: verifier, run: [./test, "{{ system }}", "{{ release }}"]}
  table:
    type: function
    call: reports.tables:write
    with:
      rows: "{{ systems.items }}"
      text: "{% for s in systems.items %}{% for v in s.versions.items %}{{ s.item }} {{ v.item }} {{ v.test.exitCode | default('none') }}{% endfor %}{% endfor %}"
      good: "{% for s in systems.items if s.passed %}{% for v in s.versions.items %}{{ v.test.log }}{% endfor %}{% endfor %}"
  done: {type: terminal, outcome: success, needs: [systems, table]}
