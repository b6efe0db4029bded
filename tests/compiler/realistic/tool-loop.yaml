version: 1
name: tool-loop
inputs: {question: string}
nodes:
  chat:
    type: machine
    start: think
    maxSteps: 20
    state:
      messages: {type: array, reduce: append}
      tokens: {type: integer, default: 0, reduce: add}
      seen: {type: object, default: {}, reduce: merge}
    with:
      messages: [{role: user, content: "{{ inputs.question }}"}]
    nodes:
      think:
        type: llm
        model: small
        system: Be brief.
        messages: "{{ state.messages }}"
        tools: [{name: search, description: Search, parameters: {type: object, properties: {q: {type: string}}}}]
        patch:
          messages: [{role: assistant, content: "{{ think.text }}", toolCalls: "{{ think.toolCalls }}"}]
          tokens: "{{ think.usage.totalTokens }}"
        next:
          - {when: think.toolCalls | length > 0 and state.tokens < 9000, to: act}
          - {to: end}
      act:
        type: function
        call: tools.py:run
        sideEffect: none
        with: {calls: "{{ think.toolCalls }}"}
        output: {results: array}
        patch: {messages: "{{ act.results }}", seen: {last: "{{ think.toolCalls[0].name }}"}}
        next: think
  done: {type: terminal, outcome: success, needs: [chat], output: {answer: "{{ chat.think.text }}", tokens: "{{ chat.state.tokens }}"}}
