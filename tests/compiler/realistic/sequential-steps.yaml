version: 1
name: sequential-steps
inputs: {spec: string}
nodes:
  plan:
    type: agent
    sideEffect: none
    prompt: "{{ inputs.spec }}"
    output:
      steps:
        type: array
        items: {type: object, required: [title, check], properties: {title: {type: string}, check: {type: array, items: {type: string}}}}
  steps:
    type: map
    over: plan.steps
    as: step
    sequential: true
    nodes:
      work:
        type: loop
        max: 3
        nodes:
          implement:
            type: agent
            prompt: "{{ step.title }} {{ previous.check.log | default('') }}"
          check: {type: verifier, run: ["{{ step.check }}"], settles: implement}
      commit:
        type: command
        needs: [work]
        run: [git, commit, -am, "{{ step.title }}{% if index > 0 %} (after {{ previous.item.title }}, {{ previous.work.rounds }}){% endif %}"]
  done: {type: terminal, outcome: success, needs: [steps], output: {rounds: "{{ steps.items | sum(attribute='work.rounds') }}"}}
  stuck:
    type: terminal
    outcome: failure
    when: not steps.passed
    output: {at: "{{ (steps.items | last).item.title }}", log: "{{ steps.items[-1].work.check.log }}"}
