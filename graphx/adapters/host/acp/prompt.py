"""The content of a turn's prompt."""

import json
import mimetypes
from pathlib import Path

from acp import schema

from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import AgentTask, Job

# Any other file goes without a type, as guesses are often wrong for source code: `.ts` is a video.
_MEDIA = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")

AFTER_REFUSAL = (
    "That permission was refused, and no person is here to grant it. Finish the task without it, "
    "and answer as you were first asked to."
)


def prompt_text(task: AgentTask, history: str) -> str:
    parts = [task.prompt]
    if history:
        parts.insert(0, f"This task continues an earlier conversation:\n\n<earlier>\n{history}</earlier>")
    elif task.prompt.lstrip().startswith("/"):
        # Agents take a leading slash for one of their commands.
        parts.insert(0, "Your task:")
    if task.output_schema is not None:
        parts.append(
            "End your turn with a message that is one JSON object and nothing else. "
            f"It must match this JSON Schema:\n{json.dumps(task.output_schema, ensure_ascii=False)}"
        )
    return "\n\n".join(parts)


def attachments(job: Job, task: AgentTask) -> list[schema.ResourceContentBlock]:
    """Links, which every ACP agent must accept."""
    links: list[schema.ResourceContentBlock] = []
    for name in task.files:
        path = Path(job.directory, name)
        if not path.exists():
            raise GraphXError("cannot_start", f"{job.path}: `files` names {path}, which does not exist")
        kind = mimetypes.guess_type(path.name)[0]
        media = kind if kind in _MEDIA else None
        links.append(
            schema.ResourceContentBlock(
                type="resource_link", uri=path.as_uri(), name=path.name, mime_type=media
            )
        )
    return links
