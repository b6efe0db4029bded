name: GraphX issue
on:
  issues:
    types: [labeled]
permissions: {}

jobs:
  pull-request:
    # An issue form can add the label for anyone, so the person who added it must be on the list.
    if: github.event.label.name == 'graphx' && contains(fromJSON(vars.GRAPHX_USERS), github.event.sender.login)
    concurrency: graphx-issue-${{ github.event.issue.number }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          # What the default token pushes or opens would not start the required check.
          token: ${{ secrets.GRAPHX_TOKEN }}

      - name: Install
        env:
          GRAPHX_SOURCE: ${{ vars.GRAPHX_SOURCE }}
        run: |
          pipx run uv tool install --python 3.15 "$GRAPHX_SOURCE"
          npm install --global @openai/codex@0.173.0
          # Codex's sandbox needs user namespaces. The runner is thrown away afterwards.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Log in, and set up signing
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          SIGNING_KEY: ${{ secrets.GRAPHX_SIGNING_KEY }}
        run: |
          printenv OPENAI_API_KEY | codex login --with-api-key
          (umask 077 && printenv SIGNING_KEY > "$RUNNER_TEMP/signing-key")
          git config user.name GraphX
          git config user.email graphx@example.com
          git config gpg.format ssh
          git config user.signingKey "$RUNNER_TEMP/signing-key"

      - name: Take the issue to a pull request
        # The issue's text comes in variables. In the script itself it would be run as code.
        env:
          GH_TOKEN: ${{ secrets.GRAPHX_TOKEN }}
          NUMBER: ${{ github.event.issue.number }}
          TITLE: ${{ github.event.issue.title }}
          ISSUE: |-
            ${{ github.event.issue.title }}

            ${{ github.event.issue.body }}
        run: |
          graphx run issue-to-pr -i issue="$ISSUE" --branch "issue-$NUMBER" --title "Resolve #$NUMBER: $TITLE" --pr
