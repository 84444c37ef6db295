"""How OpenAI, Gemini and vLLM turn requests down, for `endpoint(host=...)`.

The statuses and the shapes of the errors follow their docs and their users' reports. A word stands
for a token, and a prompt with "forbidden" in it is against a host's policy.
"""

import json


def _openai(status, message, code=None):
    error = {"message": message, "type": "invalid_request_error", "code": code}
    return status, {}, json.dumps({"error": error})


def _gemini(status, message, name="INVALID_ARGUMENT", **more):
    error = {"code": status, "message": message, "status": name} | more
    return status, {}, json.dumps([{"error": error}], indent=2)


def _vllm(message):
    return 400, {}, json.dumps({"object": "error", "message": message, "type": "BadRequestError"})


def openai(body):
    """A reasoning model."""
    words = body["messages"][0]["content"].split()
    if "max_tokens" in body:
        return _openai(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
    if "temperature" in body:
        return _openai(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    if "logprobs" in body:
        return _openai(403, "You are not allowed to request logprobs from this model")
    if len(words) > 8192:
        return _openai(400, "Input tokens exceed the limit of 8192.", "context_length_exceeded")
    if "forbidden" in words:
        return _openai(400, "Invalid prompt: it was flagged by our usage policy.", "invalid_prompt")


def gemini(body):
    words = body["messages"][0]["content"].split()
    if "logprobs" in body:
        return _gemini(400, 'Invalid JSON payload received. Unknown name "logprobs".')
    if len(words) > 8192:
        return _gemini(400, "The input token count exceeds the maximum number of tokens allowed.")
    if "forbidden" in words:
        choice = {"finish_reason": "content_filter: PROHIBITED_CONTENT", "index": 0}
        return 200, {}, json.dumps({"choices": [choice], "usage": {"prompt_tokens": len(words)}})


def vllm(body):
    """Started with --max-model-len 2048 --max-logprobs 1."""
    read, more = len(body["messages"][0]["content"].split()), body.get("max_tokens", 1)
    if read + more > 2048:
        return _vllm(
            f"This model's maximum context length is 2048 tokens. However, you requested "
            f"{read + more} tokens ({read} in the messages, {more} in the completion)."
        )
    if body.get("top_logprobs", 0) > 1:
        return _vllm("Requested sample logprobs of 5, which is greater than max allowed: 1")


HOSTS = openai, gemini, vllm
OPENAI_NO_CREDIT = _openai(429, "You exceeded your current quota.", "insufficient_quota")
GEMINI_WRONG_KEY = _gemini(400, "API key not valid. Please pass a valid API key.")
GEMINI_BUSY = _gemini(429, "Quota exceeded.", "RESOURCE_EXHAUSTED", details=[{"retryDelay": "37s"}])
VLLM_NO_TEMPLATE = _vllm("You must provide a chat template if the tokenizer does not define one.")
