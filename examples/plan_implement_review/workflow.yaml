# graphx run examples/plan_implement_review/workflow.yaml -C PROJECT -i task="Add a --verbose flag"
version: 1
name: plan-implement-review
description: Plan a change, make it and review it. The reviewer can send it back to either step.
inputs:
  task: string
nodes:
  work:
    type: machine
    start: plan
    maxSteps: 20
    onFailure: continue
    with: {task: "{{ inputs.task }}"}
    state:
      task: string
      plan: {type: string, default: ""}
      verdict: {enum: [pending, approve, revise, replan], default: pending}
      feedback: {type: array, items: {type: string}, default: [], reduce: append}
      reviews: {type: integer, default: 0, reduce: add}
    nodes:
      plan:
        type: agent
        sideEffect: none
        prompt: |
          Plan this task, in a few numbered steps: {{ state.task }}
          {% if state.feedback %}
          An earlier plan was: {{ state.plan }}
          The reviewer said: {{ state.feedback }}
          {% endif %}
        output: {steps: string}
        patch: {plan: "{{ plan.steps }}"}
        next: implement
      implement:
        type: agent
        prompt: |
          Implement this task: {{ state.task }}
          Follow this plan: {{ state.plan }}
          {% if state.feedback %}The reviewer said: {{ state.feedback }}{% endif %}
        next: review
      review:
        type: agent
        sideEffect: none
        prompt: |
          Review the uncommitted changes for this task: {{ state.task }}
          The plan was: {{ state.plan }}
          Answer revise if the code falls short of the plan, and replan if the plan itself is wrong.
        output: {verdict: {enum: [approve, revise, replan]}, comment: string}
        patch: {verdict: "{{ review.verdict }}", feedback: ["{{ review.comment }}"], reviews: 1}
        next:
          - {when: state.verdict == "replan", to: plan}
          - {when: state.verdict == "revise", to: implement}
          - {to: end}
  approved: {type: terminal, outcome: success, needs: [work], output: "{{ work.state }}"}
  gave_up: {type: terminal, outcome: failure, when: not work.passed, output: {reason: "{{ work.error }}"}}
