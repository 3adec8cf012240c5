"""Whether the name of a variable, an option or a key says that its value is a secret."""

from __future__ import annotations

import functools
import re

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORD = re.compile(
    r".*(?:pass(?:word|wd|phrase)s?|secrets?|token|credentials?|cookies?)|pwd|creds"
    r"|(?:api|access|secret|private|account|auth|license|master|app)keys?"
)
# Alone these are ordinary words: `forward pass: ok`, `key: 'ids'`.
_SECRET_IN_A_COMPOUND = frozenset({"key", "pass", "pw", "pat", "auth"})
# `pad_token`, `sort_key`, `P_Key`: what training code and fabric tools mean by these words.
_HARMLESS_BEFORE = {
    "token": re.compile(r"[be]os|pad|unk|sep|cls|mask|special|start|end|stop|next|first|last|per|max|min|num|image"),
    "key": re.compile(
        r"[lpqr]|public|pub|host|primary|foreign|sort|cache|partition|dispatch|input|output|label|text|data|metric"
        r"|missing|unexpected|duplicate|unknown|num|past|query"
    ),
    "pass": re.compile(r"forward|backward|fwd|bwd|first|second|single|multi|one|two|pre|post|grad|custom|per|by"),
}
# `HF_TOKEN_PATH`, `token_ids`, `key_value_heads`, `token.py`: about a secret, or about something else.
_HARMLESS_AFTER = re.compile(
    r"(?:file|path|dir|name|type|id|idx|index|count|len|length|size|limit|mark|head|dim|loss|rate|timeout|method)s?"
    r"|values|ttl|padding|mask|dropout|dispatcher|per|stdin|enabled?|required|py|c|cc|cpp|cu|h|go|json|txt|log"
)
_ALWAYS = re.compile(r"access.?key.?id|secret.?id", re.IGNORECASE)


@functools.lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    words = [word.lower() for word in _WORDS.findall(name)]
    if words[:1] in (["ask"], ["no"], ["nopasswd"]):  # a switch, such as --ask-become-pass
        return False
    return bool(_ALWAYS.search(name)) or any(_says_secret(words, at) for at in range(len(words)))


def _says_secret(words: list[str], at: int) -> bool:
    word = words[at]
    if not (_SECRET_WORD.fullmatch(word) or (at and word in _SECRET_IN_A_COMPOUND)):
        return False
    if at and word in _HARMLESS_BEFORE and _HARMLESS_BEFORE[word].fullmatch(words[at - 1]):
        return False
    # Any other ending, as in DB_PASSWORD_PROD, only says which secret it is.
    return at == len(words) - 1 or not _HARMLESS_AFTER.fullmatch(words[-1])
