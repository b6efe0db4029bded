name: GraphX verify
# With `pull_request`, a pull request could rewrite this file. None of its files is checked out or run here.
on: pull_request_target
permissions:
  contents: read

jobs:
  receipt:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          ref: ${{ github.event.pull_request.base.ref }}

      - name: Install
        env:
          GRAPHX_SOURCE: ${{ vars.GRAPHX_SOURCE }}
        run: pipx run uv tool install --python 3.15 "$GRAPHX_SOURCE"

      - name: Verify the receipt with the base branch's signers
        env:
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          git fetch --quiet origin "$COMMIT" '+refs/notes/*:refs/notes/*'
          graphx verify "$COMMIT" --allowed-signers .github/allowed_signers
