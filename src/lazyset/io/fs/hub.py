"""What lazyset knows of the Hub without asking it: names, URLs and tokens."""

import re
from typing import Any, NamedTuple
from urllib.parse import unquote

Token = str | bool | None

_REPOSITORY = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_URL = re.compile(r"hf://datasets/([^/@*]+/[^/@*]+)(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?(?:/(.*))?")


class HubUrl(NamedTuple):
    repository: str
    revision: str | None
    path: str

    @classmethod
    def parse(cls, url: str) -> "HubUrl | None":
        """Returns the parts of the URL of something in a dataset on the Hub, or None for any other URL."""
        match = _URL.fullmatch(url)
        return match and cls(match[1], match[2] and unquote(match[2]), match[3] or "")


def is_repository_name(name: str) -> bool:
    return _REPOSITORY.fullmatch(name) is not None


def secret_of(token: Token) -> str | None:
    """Returns the token that was given, or else that of the user who is logged in."""
    from huggingface_hub import get_token

    secret = token if isinstance(token, str) else None if token is False else get_token()
    if secret is not None and not re.fullmatch(r"[!-~]+", secret):  # An HTTP client would quote it in its error.
        raise ValueError("The token is empty, or has a space, a line break or another odd character. Copy it again.")
    return secret


def with_token(protocol: str, url: str, options: dict[str, Any], token: Token) -> dict[str, Any]:
    """Returns the storage options, with the token if and only if the URL is the Hub's."""
    if protocol == "hf":
        return options if token is None else {"token": token} | options
    from huggingface_hub import constants

    if url.startswith(constants.ENDPOINT.rstrip("/") + "/") and (secret := secret_of(token)):
        return options | {"headers": {"Authorization": f"Bearer {secret}"} | options.get("headers", {})}
    return options
