version: 1
name: check-packages
inputs: {packages: {type: array, items: {type: string}}}
nodes:
  core: {type: workflow, uses: check-package.yaml, with: {package: core}}
  mend: {type: agent, when: not core.passed, prompt: "{{ core.log }}"}
  each:
    type: map
    over: inputs.packages
    needs: [core]
    nodes:
      check: {type: workflow, uses: check-package.yaml, with: {package: "{{ item }}", strict: true}}
  good:
    type: terminal
    outcome: success
    needs: [each]
    output: {revisions: "{{ each.items | map(attribute='check.revision') | list }}"}
  bad:
    type: terminal
    outcome: failure
    when: not each.passed
    output:
      logs: "{% for one in each.items if not one.check.passed %}{{ one.check.log }}{% endfor %}"
