version: 1
name: three-way-join
inputs: {ticket: string}
nodes:
  triage: {type: llm, model: small, prompt: "{{ inputs.ticket }}", output: {kind: {enum: [bug, docs, feature]}}}
  bug: {type: agent, when: triage.kind == "bug", prompt: Fix it.}
  docs: {type: agent, when: triage.kind == "docs", prompt: Document it.}
  feature: {type: agent, when: triage.kind == "feature", prompt: Build it.}
  tests: {type: verifier, after: [bug, docs, feature], run: [make, test]}
  summary:
    type: command
    after: [bug, docs, feature]
    sideEffect: none
    run: cat
    stdin: "{{ bug.text | default(docs.text) | default(feature.text) }}"
  done:
    type: terminal
    outcome: success
    needs: [tests]
    after: [bug, docs, feature]
    output: {said: "{{ bug.text | default(docs.text) | default(feature.text) | default('') }}"}
