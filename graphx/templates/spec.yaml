version: 1
name: spec
description: Build specs/NAME/PROMPT.md in a worktree until the commands under its Gates heading pass, then merge.

inputs:
  name:
    type: string
    description: The folder under specs/ that holds PROMPT.md.
  test_command:
    type: string
    default: ""
    description: The gate of a spec that has no Gates heading. By default, the project's `test`. Empty means none.
  parallel:
    type: boolean
    default: false
    description: Split the open items of each phase of the spec's checklist over two agents.
  approve:
    type: boolean
    default: false
    description: Ask before merging.
  rounds:
    type: integer
    minimum: 1
    default: 10
    description: The most times that the gates run. Failures go back to the agent in between.
  copy:
    type: array
    items: {type: string}
    default: []
    description: Ignored files that the gates need in the worktree, such as [".env", "node_modules"].
  protect:
    type: array
    items: {type: string}
    default: []
    description: Globs of files that no agent may change, such as ["tests/**"].
  trust_test_changes:
    type: boolean
    default: false
    description: Accept changes to existing tests, their configuration and the gates' scripts without a second run.
  ask:
    type: boolean
    default: true
    description: Let an agent stop and ask you a question. Turn it off for a run that nobody attends.

agents:
  default: {protect: "{{ inputs.protect }}"}

nodes:
  specs:
    type: command
    description: List the specs. Only a name from this list is ever made into a path.
    sideEffect: none
    run: |
      [ ! -d specs ] || find specs/ -name PROMPT.md -type f | sed -n 's|^specs//*\(.*\)/PROMPT\.md$|\1|p' | sort

  read:
    type: command
    description: Read the spec once, before any agent can edit it.
    when: inputs.name in specs.stdout | lines
    sideEffect: none
    env: {SPEC: "specs/{{ inputs.name }}/PROMPT.md"}
    run: |
      case $(od -An -N2 -tx1 "$SPEC" | tr -d ' ') in fffe | feff) from=UTF-16 ;; *) from=UTF-8 ;; esac
      LC_ALL=C grep -q '[^[:space:]]' "$SPEC" || { echo "$SPEC is empty; write the task in it" >&2; exit 1; }
      iconv -f "$from" -t UTF-8 "$SPEC" >/dev/null || { echo "save $SPEC as UTF-8" >&2; exit 1; }
      iconv -f "$from" -t UTF-8 "$SPEC"

  plan:
    type: command
    description: Record the spec's gates and its open items.
    sideEffect: none
    run: [cat]
    stdin: |
      {
        "gated": {{ read.stdout | section("Gates") is not none }},
        "gates": {{ [inputs.test_command] if inputs.test_command | trim | length > 0 and read.stdout | section("Gates") is none else read.stdout | section("Gates") | default("", true) | commands }},
        "todo": {{ read.stdout | checklist | reject("in", read.stdout | section("Gates") | default("", true) | checklist) }}
      }
    output:
      gated: boolean
      gates: {type: array, items: {type: string}}
      todo: {type: array, items: {type: string}}

  schedule:
    type: function
    description: Work out which programs the gates need, and which items two agents can build at once.
    sideEffect: none
    call: graphx.templates.specs:schedule
    with:
      spec: "{{ read.stdout }}"
      gates: "{{ plan.gates }}"
      todo: "{{ plan.todo }}"
      parallel: "{{ inputs.parallel }}"
    output:
      programs: {type: array, items: {type: string}}
      phases: {type: array, items: {type: array, items: {type: array, items: {type: string}}}}

  work:
    type: worktree
    when: plan.gates | length > 0 or not plan.gated
    copy: "{{ inputs.copy }}"
    nodes:
      programs:
        type: command
        description: Stop before any agent starts if a gate could not run here. A missing script is for it to write.
        sideEffect: none
        # In `env`, the path would be pointed at the worktree.
        stdin: "{{ origin.stdout }}"
        run:
          - sh
          - -c
          - |
            IFS= read -r ORIGIN
            shell=$(command -v bash || echo sh)
            for program; do
              "$shell" -c 'command -v -- "$0"' "$program" >/dev/null && continue
              case $program in
                /*) ;;
                */*) [ -e "$program" ] || [ ! -e "$ORIGIN/$program" ] && continue
                  echo "a gate runs $program, which git ignores; name it or its folder in the input \`copy\`" >&2
                  exit 1 ;;
              esac
              echo "a gate runs $program, which is not installed; install it, or if that gate is a sentence," \
                "begin it with a capital and drop its backticks" >&2
              exit 1
            done
          - sh
          - "{{ schedule.programs }}"

      phases:
        type: map
        description: With `parallel`, each phase starts from the merged work of those before it.
        needs: [programs]
        over: schedule.phases
        as: phase
        sequential: true
        nodes:
          reconcile:
            type: agent
            when: previous is defined and previous.split.items | default([]) | selectattr("combine.conflicts") | length > 0
            prompt: |
              Two agents each built a part of specs/{{ inputs.name }}/PROMPT.md, and more is to be built on it.
              {% for part in previous.split.items | default([]) if part.combine.conflicts %}
              Their work conflicts in {{ part.combine.conflicts }}. Resolve that so that both parts work, and
              remove the conflict markers. Where a file has none, one part's version was kept; the other is in
              {{ part.half.path }}.
              {% endfor %}
              Do nothing else, and do not commit. Nobody can answer questions.

          split:
            type: map
            after: [reconcile]
            over: phase
            as: share
            nodes:
              half:
                type: worktree
                copy: "{{ inputs.copy }}"
                nodes:
                  implement:
                    type: agent
                    ask: "{{ inputs.ask }}"
                    prompt: |
                      Implement your share of this spec, in the order given. The items of earlier phases are
                      already built here. Other agents do the rest, and all of it will be merged.

                      <spec>
                      {{ read.stdout | trim }}
                      </spec>
                      {%- for each in previous.split.items | default([]) | map(attribute="half.implement.said", default=[]) | flatten %}

                      {% if each.question %}The user was asked: {{ each.question }}
                      They answered{% else %}The user added{% endif %}: {{ each.text }}
                      {%- endfor %}

                      <your_share>
                      {%- for item in share %}
                      - {{ item }}
                      {%- endfor %}
                      </your_share>

                      Leave the other open items alone, even if gates fail for want of them.
                      {%- if index == 0 and phase == schedule.phases | last %}
                      Whatever the spec asks for outside its checklist is yours too, unless it is done.
                      {%- endif %}
                      Keep edits to shared files small, and reformat nothing, so that the merge is clean.
                      {%- if inputs.protect %}
                      Change no file that matches: {{ inputs.protect | join(", ") }}
                      {%- endif %}

                      Read the code around your change first, follow its conventions, and test what you add. Do not
                      edit the spec or commit.
                      {% if inputs.ask -%}
                      Call `ask_user` only for a choice that is the user's to make, that neither the spec nor the code
                      settles, and where a wrong guess would waste the work. Decide all else yourself.
                      {%- else -%}
                      Nobody can answer questions.
                      {%- endif %}
                      End with what you did and assumed.
              combine: {type: merge, from: half, onConflict: markers}

      left:
        type: command
        description: Record what the phases left undone.
        needs: [phases]
        sideEffect: none
        run: [cat]
        stdin: |
          {
            "conflicts": {{ phases.items | map(attribute="split.items", default=[]) | flatten | map(attribute="combine.conflicts", default=[]) | flatten }},
            "items": {{ phases.items | map(attribute="split.items", default=[]) | flatten | rejectattr("combine.files") | rejectattr("combine.conflicts") | map(attribute="item") | flatten }}
          }
        output:
          conflicts: {type: array, items: {type: string}}
          items: {type: array, items: {type: string}}

      build:
        type: loop
        needs: [left]
        max: "{{ inputs.rounds }}"
        patience: 2
        # What `as_before` says is for a person to weigh, not for another round.
        until: gates.passed | default(false) and resolved.passed | default(true)
        nodes:
          implement:
            type: agent
            description: After phases that left nothing undone, the first round only runs the gates.
            when: round > 1 or phases.items | length == 0 or (left.conflicts + left.items) | length > 0
            continueFrom: previous.implement
            ask: "{{ inputs.ask }}"
            prompt: |
              {% if previous is defined or phases.items %}Finish{% else %}Implement{% endif %} this spec, which is
              specs/{{ inputs.name }}/PROMPT.md. Checklist items that are ticked are already done.

              <spec>
              {{ read.stdout | trim }}
              </spec>
              {%- for each in phases.items | map(attribute="split.items", default=[]) | flatten | map(attribute="half.implement.said", default=[]) | flatten %}

              {% if each.question %}The user was asked: {{ each.question }}
              They answered{% else %}The user added{% endif %}: {{ each.text }}
              {%- endfor %}
              {% for part in phases.items[-1].split.items | default([]) if round == 1 and part.combine is defined and part.combine.conflicts %}
              Two agents each did half of it, and their work conflicts in {{ part.combine.conflicts }}. Resolve
              that so that both halves work, and remove the conflict markers. Where a file has none, one half's
              version was kept; the other is in {{ part.half.path }}.
              {% endfor %}
              {%- if round == 1 and left.items %}
              The agents that were given these items changed nothing:
              {%- for item in left.items %}
              - {{ item }}
              {%- endfor %}
              {% endif %}
              {%- if previous is defined %}
              The work so far is in this directory, and it did not pass. Fix the cause of each failure.
              {% if previous.resolved.log is defined and not previous.resolved.passed %}
              Conflict markers are left:
              {{ previous.resolved.log }}
              {% endif %}
              {%- for result in previous.gates.items | default([]) if not result.passed %}
              <failed_gate>
              $ {{ result.item }}
              {{ result.check.log | trim }}
              {% if result.check.timedOut %}(timed out){% else %}(exit code {{ result.check.exitCode }}){% endif %}
              </failed_gate>
              {% endfor %}
              {%- endif %}
              {%- if plan.gates %}
              Your work is merged only if these gates pass here. Run them yourself where you can, and never
              weaken a test or a check to get through.
              {% for gate in plan.gates %}
              $ {{ gate }}
              {%- endfor %}
              {% else %}
              The spec has no gates, so your work is merged as you leave it. Check it yourself.
              {% endif %}
              {%- if inputs.protect %}
              Change no file that matches: {{ inputs.protect | join(", ") }}
              {% endif %}
              Read the code around your change first, follow its conventions, and test what you add. Do not edit
              the spec or commit.
              {% if inputs.ask -%}
              Call `ask_user` only for a choice that is the user's to make, that neither the spec nor the code
              settles, and where a wrong guess would waste the work. Decide all else yourself.
              {%- else -%}
              Nobody can answer questions.
              {%- endif %}
              End with what you did and assumed.

          keep_spec:
            type: command
            description: Undo any edit to the spec, which the merge would otherwise pass on to the next run.
            after: [implement]
            env: {SPEC: "specs/{{ inputs.name }}/PROMPT.md", ORIGIN: "{{ origin.stdout | lines | first }}"}
            run: |
              [ ! -f "$ORIGIN/$SPEC" ] || cmp -s "$ORIGIN/$SPEC" "$SPEC" ||
                { mkdir -p "${SPEC%/*}" && rm -f "$SPEC" && cp -p "$ORIGIN/$SPEC" "$SPEC"; }

          changes:
            type: function
            description: List the work so far, and the tests, test configuration and gate scripts among it.
            needs: [keep_spec]
            sideEffect: none
            call: graphx.templates.work:changes
            with: {gates: "{{ plan.gates }}", besides: ["specs/{{ inputs.name }}/PROMPT.md"]}
            output: &listed
              files: {type: array, items: {type: string}}
              tests: {type: array, items: {type: string}}

          resolved:
            type: verifier
            needs: [keep_spec]
            when: left.conflicts | length > 0
            run:
              - sh
              - -c
              - |
                cd "$(git rev-parse --show-toplevel)" &&
                  ! grep -snE -e '^(<{7} workspace|>{7} worktree)' -- /dev/null "$@" | grep .
              - sh
              - "{{ left.conflicts }}"
            expires: false

          gates:
            type: map
            description: One at a time and in order, since one may prepare for the next.
            needs: [changes]
            over: plan.gates
            as: gate
            maxParallel: 1
            nodes:
              check: &check
                type: verifier
                env:
                  GATE: "{{ gate }}"
                  # Runs a gate's commands in one shell, and stops at the first that fails. `set -e` would miss
                  # a failure in `a && b` or `! a`. A missing script is the agent's to write, so it fails the
                  # gate. A program that is not installed gives no verdict, and ends the run.
                  STEPS: |
                    _step=
                    while IFS= read -r _line <&3; do
                      _step="$_step$_line
                    "
                      "$0" -n -c "{ :
                    $_step}" 2>/dev/null || continue
                      eval "$_step" 3<&-
                      _code=$?
                      case $_code:${_step%%[[:space:]]*} in 0:*) ;; 12[67]:*/*) exit 1 ;; *) exit $_code ;; esac
                      _step=
                    done 3<<END
                    $GATE
                    END
                    eval "$_step"
                run: 'shell=$(command -v bash || echo sh); exec "$shell" -c "$STEPS" "$shell"'

          as_before:
            type: worktree
            description: Run the gates on the work, with the tests, their configuration and their scripts as they were.
            needs: [gates]
            after: [resolved]
            when: changes.tests | length > 0 and plan.gates | length > 0 and not inputs.trust_test_changes
            onFailure: continue
            asBefore: "{{ changes.tests }}"
            copy: ["*"]
            nodes:
              again:
                type: map
                over: plan.gates
                as: gate
                sequential: true
                nodes:
                  check: {<<: *check, expires: false}

      made:
        type: function
        description: List the work once more, now that the gates have shown which files are only their reports.
        always: [build]
        sideEffect: none
        call: graphx.templates.work:changes
        with: {besides: ["specs/{{ inputs.name }}/PROMPT.md"]}
        output: *listed

  origin: {type: command, description: Note where the user's own spec is., sideEffect: none, run: [pwd]}

  changed: {type: gate, needs: [work], condition: work.made.files | length > 0}

  ask:
    type: approval
    needs: [changed]
    always: [work.build.as_before]
    when: inputs.approve or (work.build.as_before is defined and not work.build.as_before.passed)
    prompt: |
      Merge the work on {{ inputs.name }}? {{ "Its gates pass" if plan.gates else "It has no gates, so it is unchecked" }}.
      It is in {{ work.path }}.
      {%- if work.build.changes.tests %}
      It changes {{ work.build.changes.tests | join(", ") }}, on which the tests depend.
      {%- endif %}
      {%- if work.build.as_before is defined and not work.build.as_before.passed %}
      With those files as they were, the gates do not pass.
      {% for result in work.build.as_before.again.items | default([]) if not result.passed %}
      $ {{ result.item }}
      {{ (result.check.log | default(""))[-1500:] | trim }}
      {%- endfor %}
      {{ work.build.as_before.error.message if work.build.as_before.error else "" }}
      {%- endif %}

  land: {type: merge, from: work, needs: [changed], after: [ask]}

  done:
    type: terminal
    outcome: success
    needs: [land]
    output:
      files: "{{ land.files }}"
      rounds: "{{ work.build.rounds }}"
      gates: "{{ plan.gates }}"
      test_changes: "{{ work.build.changes.tests }}"
      checked: '{{ work.build.gates.passed and work.build.gates.items | selectattr("passed") | length > 0 }}'

  unknown_spec:
    type: terminal
    outcome: failure
    when: inputs.name not in specs.stdout | lines
    output:
      reason: >-
        There is no specs/{{ inputs.name }}/PROMPT.md in {{ origin.stdout | trim }}. For a run on a branch, the
        spec must be committed: commit it, and start a new run.
      specs: "{{ specs.stdout | lines }}"

  unreadable_gates:
    type: terminal
    outcome: failure
    when: plan.gated and plan.gates | length == 0
    output:
      reason: >-
        The Gates section of specs/{{ inputs.name }}/PROMPT.md has no command. List each in backticks, or
        remove the section to merge unchecked.

  no_change:
    type: terminal
    outcome: failure
    when: work.made.files | length == 0
    output:
      reason: The agent changed nothing, so there is nothing to merge.
      answer: '{{ work.build.implement.text | default("") }}'
      rounds: "{{ work.build.rounds }}"
      failed: &failed '{{ work.build.gates.items | default([]) | rejectattr("passed") | map(attribute="item") }}'

  out_of_rounds:
    type: terminal
    outcome: failure
    when: not work.passed
    output:
      reason: >-
        {{ "Nothing was changing: the last 2 rounds changed no file and did not pass"
        if work.build.stalled | default(false) else "The work did not pass in its last round" }}.
        Nothing was merged, and the worktree is kept.
      worktree: "{{ work.path }}"
      rounds: "{{ work.build.rounds | default(inputs.rounds) }}"
      failed: *failed

  rejected:
    type: terminal
    outcome: failure
    when: not ask.passed
    output:
      reason: The merge was rejected. The worktree is kept.
      note: "{{ ask.note }}"
      test_changes: "{{ work.build.changes.tests }}"
      worktree: "{{ work.path }}"
