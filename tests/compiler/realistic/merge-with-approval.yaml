version: 1
name: merge-with-approval
nodes:
  work:
    type: worktree
    nodes:
      implement: {type: agent, prompt: Do it., output: {title: string}}
      tests: {type: verifier, run: make test, settles: implement}
      lint: {type: verifier, run: make lint, settles: implement}
  ok:
    type: approval
    needs: [work.tests, work.lint]
    prompt: "Merge {{ work.implement.title }} from {{ work.path }}?"
    output: {message: {type: string, default: ""}}
  land: {type: merge, from: work, needs: [ok], commit: "{{ ok.message or work.implement.title }}", onConflict: markers}
  mend: {type: agent, when: land.conflicts | length > 0, prompt: "Resolve {{ land.conflicts }}"}
  recheck: {type: verifier, run: make test, settles: mend}
  done: {type: terminal, outcome: success, needs: [land], after: [recheck], output: {files: "{{ land.files }}"}}
  rejected: {type: terminal, outcome: failure, when: not ok.passed, output: {why: "{{ ok.note }}"}}
