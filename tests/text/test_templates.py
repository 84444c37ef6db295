"""On the chat templates of real models, as TRL ships them."""

from importlib.resources import files

import pytest
import transformers
from tokenizers import Tokenizer, models

from rlhf_lab.text import templates
from rlhf_lab.text.chat import rendered, with_template

FAMILIES = "cohere deepseekv3 gemma gemma3 glm4moe gptoss llama3 llama3_1 phi3 qwen2_5 qwen3"


def reader(family):
    template = (files("trl") / "chat_templates" / f"{family}.jinja").read_text(encoding="utf-8")
    special = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), **special)


def said(role, content, **more):
    return {"role": role, "content": content, **more}


@pytest.mark.parametrize("family", FAMILIES.split())
@pytest.mark.parametrize("earlier", [[], [said("user", "Hi"), said("assistant", "Hello")]])
def test_templated_text_is_the_same_wherever_a_file_parts_it(family, earlier):
    tokenizer, chat = reader(family), [*earlier, said("user", "Which bus?")]
    whole = rendered(tokenizer, chat, "Number 6.")
    asked, reply = whole.index("bus?") + 4, whole.index("Number")
    ending = whole[reply + len("Number 6.") :]
    for cut in asked, reply, len(whole[:reply].rstrip()), reply + 3:
        for start in 0, len("<s>") * whole.startswith("<s>"):
            for end in len(whole), len(whole.rstrip()), len(whole) - len(ending):
                assert templates.exchange(tokenizer, whole[start:cut], whole[cut:end]) == whole
    opening = with_template(tokenizer, chat)
    for text in opening, opening[: opening.index("bus?") + 4]:
        assert templates.opening(tokenizer, text) == opening


@pytest.mark.parametrize("family", FAMILIES.split())
def test_other_text_goes_through_the_template_and_keeps_its_reasoning(family):
    tokenizer, reply = reader(family), "<think>\nLook it up.\n</think>\n\nNumber 6."
    quoting = f"What does {rendered(tokenizer, 'a', 'b')} mean?"
    assert templates.exchange(tokenizer, quoting, "So.") == rendered(tokenizer, quoting, "So.")
    text = templates.with_reasoning(tokenizer, "Which bus?", reply)
    assert text.count("Look it up.") == text.count("</think>") == 1
    assert not templates.left_out(tokenizer, "Which bus?", reply, text)


@pytest.mark.parametrize(
    ("family", "lost"), [("qwen3", set()), ("phi3", {"reasoning", "tool calls", "tools"})]
)
def test_fields_that_a_template_ignores_are_named(family, lost):
    call = {"type": "function", "function": {"name": "timetable", "arguments": {}}}
    prompt = [said("system", "", tools=[call]), said("user", "Which bus?")]
    reply = [said("assistant", "", reasoning_content="Look it up.", tool_calls=[call])]
    tokenizer = reader(family)
    assert templates.left_out(tokenizer, prompt, reply, rendered(tokenizer, prompt, reply)) == lost


def test_a_message_that_a_template_skips_is_named():
    tokenizer, prompt = reader("phi3"), [said("tool", "At six."), said("user", "When?")]
    text = rendered(tokenizer, prompt, "Six.")
    assert templates.left_out(tokenizer, prompt, "Six.", text) == {"the tool's text"}
