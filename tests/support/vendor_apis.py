"""The wire formats of Anthropic and Gemini, for `scripted_model`. A reply is a Say or a Call."""

import itertools
import json

SHELLS = {"messages": "Bash", "gemini": "run_shell_command"}
# The programs send these in the user's role, but no user wrote them.
_INJECTED = ("<system-reminder>", "<session_context>", "[Request interrupted")
_numbers = itertools.count(1)


def aside(request):
    """The answer to what a program asks on the side, which is no part of any turn."""
    if request.tools:
        return None
    if request.api == "gemini" and "complexity_score" in json.dumps(request.body):
        return json.dumps({"complexity_reasoning": "scripted", "complexity_score": 10})
    if request.api == "messages" and "x-claude-code-session-id" in request.headers:
        return json.dumps({"title": "Scripted title"})
    return None


def _said(role, text):
    return ("context" if role == "user" and text.lstrip().startswith(_INJECTED) else role, text)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def anthropic_messages(body):
    for message in body["messages"]:
        for block in _blocks(message["content"]):
            if block["type"] == "tool_result":
                yield "tool", "\n".join(part.get("text", "") for part in _blocks(block.get("content")))
            elif block["type"] == "text":
                yield _said(message["role"], block["text"])


def anthropic_message(replies, model, usage):
    sent, cached, made = usage
    content = [
        {"type": "text", "text": reply.text}
        if hasattr(reply, "text")
        else {
            "type": "tool_use",
            "id": f"toolu_{next(_numbers)}",
            "name": f"mcp__{reply.server}__{reply.name}" if reply.server else reply.name,
            "input": reply.arguments,
        }
        for reply in replies
    ]
    return {
        "id": f"msg_{next(_numbers)}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if any("input" in block for block in content) else "end_turn",
        "usage": {"input_tokens": sent - cached, "cache_read_input_tokens": cached, "output_tokens": made},
    }


def anthropic_events(message):
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if "text" in block:
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = (
                {"input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
            )
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}
    yield {"type": "message_stop"}


def gemini_messages(body):
    for content in body["contents"]:
        for part in content["parts"]:
            if "functionResponse" in part:
                yield "tool", "\n".join(map(str, part["functionResponse"]["response"].values()))
            elif "text" in part:
                yield _said("assistant" if content["role"] == "model" else "user", part["text"])


def gemini_response(replies, model, usage):
    sent, cached, made = usage
    parts = [
        {"text": reply.text}
        if hasattr(reply, "text")
        else {
            "functionCall": {
                "name": f"mcp_{reply.server}_{reply.name}" if reply.server else reply.name,
                "args": reply.arguments,
            }
        }
        for reply in replies
    ]
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "modelVersion": model,
        "usageMetadata": {
            "promptTokenCount": sent,
            "cachedContentTokenCount": cached,
            "candidatesTokenCount": made,
            "totalTokenCount": sent + made,
        },
    }
