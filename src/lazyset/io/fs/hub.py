"""Dataset repositories on the Hugging Face Hub, through its own client."""

import re
from typing import Any

from lazyset.errors import DatasetNotFoundError
from lazyset.io.fs.retry import retried

Token = str | bool | None

_REPOSITORY = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


def is_repository_name(name: str) -> bool:
    return _REPOSITORY.fullmatch(name) is not None


def repository_url(name: str, revision: str | None, token: Token, endpoint: str | None = None) -> str:
    """Returns the URL of one commit, so that a push cannot change the files under a dataset."""
    from huggingface_hub import HfApi, errors

    try:
        info = retried(lambda: HfApi(endpoint, token).dataset_info(name, revision=revision, timeout=60), name)
    except errors.RevisionNotFoundError:
        problem = f"The Hub's dataset {name!r} has no revision {revision!r}. Check its branches and tags."
    except errors.GatedRepoError:
        problem = f"The Hub's dataset {name!r} is gated. Ask for access on its page, and pass token=."
    except errors.RepositoryNotFoundError:
        problem = f"{name!r} is neither a folder, a format, nor a dataset on the Hub. If it is private, pass token=."
    except errors.OfflineModeIsEnabled:
        problem = (
            f"{name!r} is neither a folder nor a format, and HF_HUB_OFFLINE keeps lazyset from asking the Hub. It "
            "must ask even for a dataset that was loaded before. To work offline, save a copy with to_parquet first."
        )
    else:
        return f"hf://datasets/{info.id}@{info.sha}"
    raise DatasetNotFoundError(problem)


def with_token(protocol: str, url: str, options: dict[str, Any], token: Token) -> dict[str, Any]:
    """Returns the storage options, with the token if and only if the URL is the Hub's."""
    if protocol == "hf":
        return options if token is None else {"token": token} | options
    from huggingface_hub import constants, get_token

    if token is False or not url.startswith(constants.ENDPOINT.rstrip("/") + "/"):
        return options
    if secret := token if isinstance(token, str) else get_token():
        return options | {"headers": {"Authorization": f"Bearer {secret}"} | options.get("headers", {})}
    return options
