version: 1
name: migration
description: Migrate every package in a worktree of its own, merge those that pass, and push once approved.

inputs:
  change:
    type: string
    description: What to do to each package.
    default: Replace the deprecated `legacy.total` with the built-in `sum`, and drop the import of `legacy`.
  width: {type: integer, minimum: 1, default: 8, description: Packages in progress at once.}
  branch: {type: string, default: migration, description: The branch of `origin` to push to.}

maxParallel: "{{ inputs.width }}"

nodes:
  packages: {type: command, sideEffect: none, run: [ls, packages]}

  migrate:
    type: map
    over: packages.stdout | lines
    as: package
    onFailure: continue
    nodes:
      work:
        type: worktree
        nodes:
          fix:
            type: loop
            max: 3
            nodes:
              implement:
                type: agent
                continueFrom: previous.implement
                protect: ["test_*.py", /check.sh]
                prompt: |
                  Migrate packages/{{ package }}: {{ inputs.change }}
                  Change nothing outside that folder, and no test. `sh check.sh {{ package }}` must pass.
                  {% if previous is defined %}It does not yet:
                  {{ previous.tests.log }}{% endif %}
              tests: {type: verifier, run: [sh, check.sh, "{{ package }}"], settles: implement}
      land: {type: merge, from: work, commit: "Migrate {{ package }}"}

  # `always`, because the packages that passed go ahead even if others did not.
  merged:
    type: gate
    always: [migrate]
    condition: migrate.items | default([]) | selectattr("passed") | length > 0

  suite: {type: verifier, needs: [merged], run: [sh, check.sh]}

  committed:
    type: verifier
    description: The suite tests the files, and the push sends HEAD, so the two must be the same.
    needs: [merged]
    run: "! git --no-optional-locks status --short | grep ."

  report:
    type: command
    always: [migrate]
    sideEffect: none
    run: [cat]
    stdin: |
      {{ migrate.items | default([]) | selectattr("passed") | length }} of {{ packages.stdout | lines | length }} packages are merged.
      {%- for result in migrate.items | default([]) if not result.passed %}
      {{ result.item }} failed: {% if result.error %}{{ result.error.message }}
      {%- else %}{{ result.work.fix.tests.log | default("") | trim | lines | last | default("its tests fail") }}{% endif %}
      {%- endfor %}

  ship:
    type: approval
    needs: [suite, committed, report]
    prompt: "{{ report.stdout }}The whole suite passes. Push to {{ inputs.branch }}?"

  push:
    type: command
    needs: [ship]
    sideEffect: external
    run: [git, push, --quiet, origin, "HEAD:refs/heads/{{ inputs.branch }}"]

  pushed:
    type: terminal
    outcome: success
    needs: [push]
    output: {report: "{{ report.stdout }}"}

  not_pushed:
    type: terminal
    outcome: failure
    always: [push, report]
    when: push is undefined
    output: {report: "{{ report.stdout | default('') }}"}
