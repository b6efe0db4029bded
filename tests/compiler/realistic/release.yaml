version: 1
name: release
secrets: [REGISTRY_TOKEN]
budget: {tokens: 200000, time: 2h}
inputs:
  version: {type: string, pattern: '^\d+\.\d+\.\d+$'}
  dry_run: {type: boolean, default: false}
nodes:
  build: {type: command, run: 'make dist VERSION="$V"', env: {V: "{{ inputs.version }}"}, timeout: 30m}
  tests: {type: verifier, run: [make, test], needs: [build], passExitCodes: [0, 5]}
  go: {type: approval, needs: [tests], when: not inputs.dry_run, prompt: Ship?, output: {channel: {enum: [beta, stable]}}}
  publish:
    type: command
    needs: [go]
    sideEffect: external
    run: [./publish, "{{ go.channel }}"]
    retry: {maxAttempts: 3, on: [exit_code], delay: 10s, factor: 2, maxDelay: 1m, jitter: 0.2}
  tidy:
    type: command
    always: [build, publish]
    run: make clean
    env:
      RESULT: "{{ 'shipped' if publish is defined and publish.passed else 'not shipped' }}"
      WHY: "{{ publish.error.message | default('') }}"
  done: {type: terminal, outcome: success, needs: [tests], after: [publish]}
