"""How many tokens a call can take at most, and which failed calls surely took none."""

from housecall.protocol.models import Model
from housecall.protocol.text import dump_json
from housecall.providers.anthropic import DEFAULT_MAX_TOKENS
from housecall.providers.catalog import split_name
from housecall.providers.chat import Chat

# Sent under a budget for a model without max_tokens. Higher, and older models refuse it; lower cuts replies off.
BUDGET_MAX_TOKENS = 4096
# What a provider adds to our text: a chat template, its own instructions about a schema, and each message's role.
_ADDED_TO_A_CALL = 512
_ADDED_TO_A_MESSAGE = 16


def output_bound(model: Model) -> int:
    if model.max_tokens:
        return model.max_tokens
    return DEFAULT_MAX_TOKENS if split_name(model.name)[0].api == "anthropic" else BUDGET_MAX_TOKENS


def input_bound(chat: Chat) -> int:
    """No token is shorter than a byte, so this needs no tokenizer. For English it is about four times too high."""
    texts = [chat.system or "", *(message.content for message in chat.messages)]
    size = sum(len(text.encode(errors="replace")) + _ADDED_TO_A_MESSAGE for text in texts)
    return size + _ADDED_TO_A_CALL + (len(dump_json(chat.schema)) if chat.schema else 0)


def did_no_work(status: int) -> bool:
    """A refusal, or "overloaded". After any other failure the model may have run, as behind a gateway's 504."""
    return (300 <= status < 500 and status != 408) or status in (503, 529)
