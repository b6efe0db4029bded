#!/bin/sh
# Usage: issues-from-cron.sh CLONE [BASE]. Takes each open issue with the label `graphx` to a pull request, once.
set -eu

# Cron gives only /usr/bin and /bin. Add the folders of graphx, codex, gh and the project's tools.
PATH="$HOME/.local/bin:/opt/homebrew/bin:/usr/local/bin:$PATH"
cd "$1"
base="origin/${2:-main}"
git fetch --quiet origin

# An author can rewrite an issue after it was labelled, so the author must be trusted too.
issues=$(gh api --paginate 'repos/{owner}/{repo}/issues?state=open&labels=graphx' --jq '
    .[]
    | select(.pull_request == null and (.author_association | IN("OWNER", "MEMBER", "COLLABORATOR")))
    | "\(.number) \(.html_url)"')

failed=0
while read -r number url; do
    [ -n "$number" ] || continue
    # The request id goes when `graphx gc` removes its run, but the pull request stays.
    pulls=$(gh pr list --head "issue-$number" --state all --json isCrossRepository \
        --jq '.[] | select(.isCrossRepository | not)')
    [ -z "$pulls" ] || continue
    issue=$(gh api "repos/{owner}/{repo}/issues/$number" --jq '"\(.title)\n\n\(.body // "")"')
    title="Resolve #$number: $(printf '%s\n' "$issue" | sed -n 1p)"
    graphx run issue-to-pr -i issue="$issue" --request-id "$url" \
        --base "$base" --branch "issue-$number" --title "$title" --pr < /dev/null || failed=1
done <<END
$issues
END
exit "$failed"
