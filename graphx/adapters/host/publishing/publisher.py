"""What the use cases ask before anything is published."""

import os

from graphx.adapters.host.publishing.bases import require_published
from graphx.adapters.host.publishing.planning import remotes_for
from graphx.adapters.host.publishing.tokens import stored_tokens
from graphx.adapters.host.workspace.disk import faults
from graphx.adapters.host.workspace.repository import repository_at
from graphx.protocol.branches import Branch


class GitPublisher:
    def stored_tokens(self) -> dict[str, str]:
        with faults("ask gh for its tokens"):
            return stored_tokens()

    def require_published_base(self, origin: str, branch: Branch) -> None:
        with faults(f"plan a pull request from {origin}"):
            repository = repository_at(os.fsencode(origin))
            require_published(repository, remotes_for(repository, branch), branch)
