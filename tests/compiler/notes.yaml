version: 1
name: notes
inputs: {text: string}
secrets: [NOTES_TOKEN]
nodes:
  write: {type: agent, promptFile: notes.md, output: {title: string}}
  done: {type: terminal, outcome: success, output: {title: "{{ write.title }}"}}
