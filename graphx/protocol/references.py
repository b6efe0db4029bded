"""How the rows of a run with secrets stand for them.

    ***{$TOKEN 3fa9c1}              the value of TOKEN, which the six digits tell from another value
    ***{$TOKEN 3fa9c1 line2}        another of its forms
    ***{$TOKEN 3fa9c1 line2 10:30}  a piece of that
    ***{$}                          the text `***{$`, so that other text is never taken for a reference

JSON escapes none of this, so a whole column can be masked without parsing it.
"""

import re

from graphx.protocol.masks import MASK

OPENER = MASK + "{$"
ESCAPE = OPENER + "}"
REFERENCE = re.compile(
    re.escape(OPENER)
    + r"(?:(?P<name>\w+) (?P<check>[0-9a-f]{6})"
    + r"(?: (?P<label>[a-z][\w.-]*))?(?: (?P<start>\d+):(?P<end>\d+))?)?\}"
)


def escape(text: str) -> str:
    return text.replace(OPENER, ESCAPE)


def shown(sealed: str) -> str:
    """With the mask for each reference. It takes no secret to do this."""
    return REFERENCE.sub(lambda match: MASK if match["name"] else OPENER, sealed)
