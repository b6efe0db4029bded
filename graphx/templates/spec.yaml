version: 1
name: spec
description: Build specs/NAME/PROMPT.md in a worktree until the commands under its Gates heading pass, then merge.

inputs:
  name:
    type: string
    description: The folder under specs/ that holds PROMPT.md.
  parallel:
    type: boolean
    default: false
    description: Split the open items of the spec's checklist over two agents.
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
        "gates": {{ read.stdout | section("Gates") | default("", true) | commands }},
        "todo": {{ read.stdout | checklist | reject("in", read.stdout | section("Gates") | default("", true) | checklist) }}
      }
    output:
      gated: boolean
      gates: {type: array, items: {type: string}}
      todo: {type: array, items: {type: string}}

  work:
    type: worktree
    when: plan.gates | length > 0 or not plan.gated
    copy: "{{ inputs.copy }}"
    nodes:
      split:
        type: map
        description: Two agents take half of the checklist each, if that was asked for.
        over: plan.todo | batch((plan.todo | length + 1) // 2) if inputs.parallel and plan.todo | length > 1 else []
        as: share
        nodes:
          half:
            type: worktree
            copy: "{{ inputs.copy }}"
            nodes:
              implement:
                type: agent
                prompt: |
                  Implement your share of this spec. Another agent is doing the rest in a separate checkout,
                  and the two will be merged.

                  <spec>
                  {{ read.stdout | trim }}
                  </spec>

                  <your_share>
                  {%- for item in share %}
                  - {{ item }}
                  {%- endfor %}
                  </your_share>

                  Leave the other open items alone, even if gates fail for want of them. {% if index == 0 -%}
                  Whatever the spec asks for outside its checklist is yours too. {% endif -%}
                  Keep edits to shared files small, and reformat nothing, so that the merge is clean.

                  Read the code around your change first, follow its conventions, and test what you add. Do not
                  edit the spec or commit. Nobody can answer questions. End with what you did and assumed.
          combine: {type: merge, from: half, onConflict: markers}

      build:
        type: loop
        needs: [split]
        max: "{{ inputs.rounds }}"
        nodes:
          implement:
            type: agent
            description: After a split that merged cleanly, the first round only runs the gates.
            when: round > 1 or split.items | length == 0 or split.items | selectattr("combine.conflicts") | length > 0
            continueFrom: previous.implement
            prompt: |
              {% if previous is defined or split.items %}Finish{% else %}Implement{% endif %} this spec, which is
              specs/{{ inputs.name }}/PROMPT.md. Checklist items that are ticked are already done.

              <spec>
              {{ read.stdout | trim }}
              </spec>
              {% for part in split.items if round == 1 and part.combine.conflicts %}
              Two agents each did half of it, and their work conflicts in {{ part.combine.conflicts }}. Resolve
              that so that both halves work, and remove the conflict markers. Where a file has none, one half's
              version was kept; the other is in {{ part.half.path }}.
              {% endfor %}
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
              Read the code around your change first, follow its conventions, and test what you add. Do not edit
              the spec or commit. Nobody can answer questions. End with what you did and assumed.

          keep_spec:
            type: command
            description: Undo any edit to the spec, which the merge would otherwise pass on to the next run.
            needs: [split]
            after: [implement]
            env: {SPEC: "specs/{{ inputs.name }}/PROMPT.md", ORIGIN: "{{ origin.stdout | lines | first }}"}
            run: |
              [ ! -f "$ORIGIN/$SPEC" ] || cmp -s "$ORIGIN/$SPEC" "$SPEC" ||
                { mkdir -p "${SPEC%/*}" && rm -f "$SPEC" && cp -p "$ORIGIN/$SPEC" "$SPEC"; }

          resolved:
            type: verifier
            needs: [keep_spec]
            when: split.items | selectattr("combine.conflicts") | length > 0
            run:
              - sh
              - -c
              - |
                cd "$(git rev-parse --show-toplevel)" &&
                  ! grep -snE -e '^(<{7} workspace|>{7} worktree)' -- /dev/null "$@" | grep .
              - sh
              - '{{ split.items | map(attribute="combine.conflicts") | flatten }}'
            expires: false

          gates:
            type: map
            description: One at a time and in order, since one may prepare for the next.
            needs: [keep_spec]
            over: plan.gates
            as: gate
            maxParallel: 1
            nodes:
              check:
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

  origin: {type: command, description: Note where the user's own spec is., sideEffect: none, run: [pwd]}

  ask:
    type: approval
    needs: [work]
    when: inputs.approve
    prompt: >-
      Merge the work on {{ inputs.name }}? {{ "Its gates pass" if plan.gated else "It has no gates, so it is unchecked" }}.
      It is in {{ work.path }}.

  land: {type: merge, from: work, after: [ask]}

  done:
    type: terminal
    outcome: success
    needs: [land]
    output:
      files: "{{ land.files }}"
      rounds: "{{ work.build.rounds }}"
      gates: "{{ plan.gates }}"
      checked: "{{ plan.gated }}"

  unknown_spec:
    type: terminal
    outcome: failure
    when: inputs.name not in specs.stdout | lines
    output:
      reason: "There is no specs/{{ inputs.name }}/PROMPT.md in {{ origin.stdout | trim }}."
      specs: "{{ specs.stdout | lines }}"

  unreadable_gates:
    type: terminal
    outcome: failure
    when: plan.gated and plan.gates | length == 0
    output:
      reason: >-
        The Gates section of specs/{{ inputs.name }}/PROMPT.md has no command. List each in backticks, or
        remove the section to merge unchecked.

  out_of_rounds:
    type: terminal
    outcome: failure
    when: not work.passed
    output:
      reason: The work did not pass in its last round. Nothing was merged, and the worktree is kept.
      worktree: "{{ work.path }}"
      rounds: "{{ inputs.rounds }}"
      failed: '{{ work.build.gates.items | default([]) | rejectattr("passed") | map(attribute="item") }}'

  rejected:
    type: terminal
    outcome: failure
    when: not ask.passed
    output:
      reason: The merge was rejected. The worktree is kept.
      note: "{{ ask.note }}"
      worktree: "{{ work.path }}"
