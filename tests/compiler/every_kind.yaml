version: 1
name: every-kind
description: One node of each kind, with most keys.
inputs:
  issue: string
  packages: {type: array, items: {type: string}, default: [a, b]}
  rounds: {type: integer, default: 3}
maxParallel: 8
budget: {tokens: 100000, time: 2h}
secrets: [API_TOKEN]
workspace: {ignore: [build/**]}
agents:
  default: {model: big, env: {A: 1}}
  reader: {sideEffect: none, effort: low, env: {B: 0.10}}
nodes:
  triage:
    type: agent
    agent: reader
    prompt: "Is this real? {{ inputs.issue }}"
    output: {verdict: {enum: [fix, decline]}, reason: string}
  scan:
    type: map
    when: triage.verdict == "fix"
    over: inputs.packages
    as: package
    maxParallel: 2
    nodes:
      work:
        type: worktree
        copy: [.env]
        nodes:
          fix:
            type: loop
            max: "{{ inputs.rounds }}"
            until: tests.passed and review.approved
            nodes:
              implement:
                type: agent
                continueFrom: previous.implement
                protect: ["tests/**"]
                prompt: |
                  Fix {{ package }} ({{ index }}, round {{ round }}): {{ triage.reason }}
                  {% if previous is defined %}{{ previous.tests.log }}{% endif %}
              tests: {type: verifier, run: [pytest, "{{ package }}"], settles: implement, passExitCodes: [0, 5]}
              review: {type: agent, agent: reader, needs: [tests], prompt: Review., output: {approved: boolean}}
      land: {type: merge, from: work, commit: "Fix {{ package }}", onConflict: markers}
  count:
    type: machine
    needs: [scan]
    start: step
    maxSteps: 10
    state:
      total: {type: integer, reduce: add}
      seen: {type: array, items: {type: integer}, default: [], reduce: append}
    with: {total: "{{ scan.items | length }}"}
    nodes:
      step:
        type: function
        call: steps.py:step
        sideEffect: none
        with: {total: "{{ state.total }}"}
        output: {n: integer}
        patch: {total: "{{ step.n }}", seen: "{{ step.n }}"}
        next: [{when: state.total < 5, to: step}, {to: enough}]
      enough: {type: gate, condition: step.n > 0, next: end}
  summary:
    type: llm
    needs: [count]
    model: openai:small
    system: Be brief.
    messages: [{role: user, content: "{{ count.state.seen }}"}]
    tools: [{name: look, parameters: {type: object, description: "{{ kept }}"}}]
  notes: {type: workflow, uses: notes.yaml, with: {text: "{{ summary.text }}"}}
  ok: {type: approval, prompt: "Ship {{ notes.title }}?", output: {tag: string}}
  push:
    type: command
    needs: [ok]
    run: git push origin "$TAG"
    env: {TAG: "{{ ok.tag }}"}
    sideEffect: external
    timeout: 5m
    retry: {maxAttempts: 3, delay: 1s, factor: 2, maxDelay: 1m, jitter: 0.5, on: [cannot_start]}
  done: {type: terminal, outcome: success, needs: [push], output: {title: "{{ notes.title }}"}}
  declined: {type: terminal, outcome: failure, when: triage.verdict == "decline"}
