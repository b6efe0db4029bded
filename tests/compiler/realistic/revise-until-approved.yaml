version: 1
name: revise-until-approved
nodes:
  draft:
    type: loop
    max: 5
    nodes:
      write:
        type: agent
        prompt: "{% if previous is not defined %}Write the notes.{% else %}Revise: {{ previous.sign_off.note }}{% endif %}"
      sign_off: {type: approval, prompt: "{{ write.text }}", output: {title: string}}
  publish: {type: command, sideEffect: external, needs: [draft], run: [./publish, "{{ draft.sign_off.title }}"]}
  cleanup:
    type: command
    always: [draft, publish]
    run: ./cleanup
    stdin: "{% if draft.passed %}{{ draft.sign_off.title }} in {{ draft.rounds }}{% elif draft.error %}{{ draft.error.message }}{% endif %}"
  done: {type: terminal, outcome: success, needs: [publish]}
