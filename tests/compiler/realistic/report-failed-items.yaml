version: 1
name: report-failed-items
inputs:
  files: {type: array, items: {type: string}}
nodes:
  scan:
    type: map
    over: inputs.files
    as: file
    onFailure: continue
    nodes:
      look:
        type: agent
        sideEffect: none
        prompt: "Audit {{ file }} ({{ index + 1 }} of {{ inputs.files | length }})."
        output:
          findings:
            type: array
            items: {type: object, properties: {line: {type: integer}, text: {type: string}}, required: [line, text]}
      count: {type: command, sideEffect: none, run: [wc, -l], stdin: "{{ look.findings }}"}
  report:
    type: agent
    always: [scan]
    prompt: |
      {% for e in scan.items if e.passed %}{{ e.item }}: {{ e.look.findings | length }} {{ e.count.stdout }}{% endfor %}
      {% for e in scan.items if not e.passed %}{{ e.item }} failed: {{ e.error.message }}{% endfor %}
      {% for e in scan.items | rejectattr("passed") %}{{ e.error.code }}{% endfor %}
      {% for e in scan.items %}{% if e.error %}{{ e.error.code }}{% else %}{{ e.count.stdout }}{% endif %}{% endfor %}
      {{ scan.items | selectattr("passed") | map(attribute="look.findings") | sum(start=[]) | tojson }}
      {{ scan.items | selectattr("passed", "equalto", false) | map(attribute="item") | join(", ") }}
      {{ scan.items | selectattr("passed", "eq", true) | map(attribute="count.stdout") | list }}
      {{ scan.items | selectattr("error", "none") | map(attribute="count.stdout") | list }}
      {{ scan.items | map(attribute="count.stdout", default="") | list }}
  done:
    type: terminal
    outcome: success
    needs: [report]
    output:
      failed: "{{ scan.items | rejectattr('passed') | list | length }}"
