"""From a path or URL to the file system that holds it."""

import os
from collections.abc import Mapping
from typing import Any

from lazyset.extras import require
from lazyset.io.fs.hub import Token, with_token

_KEYS = "hf", "http", "https", "s3", "gs", "gcs", "az"


def file_system(url: str, storage_options: Mapping[str, Any] | None, token: Token = None) -> tuple[Any, str]:
    """Returns the file system (None for the local disk), and the path within it.

    The options may be the file system's own, or be keyed by protocol.
    """
    if "://" not in url:
        return None, os.path.expanduser(url)
    protocol, options = url.partition("://")[0], dict(storage_options or {})
    if protocol == "file":
        return None, url.removeprefix("file://")
    if "::" not in url:
        options = options_for(url, options, token)
        if protocol in ("http", "https"):
            from lazyset.io.fs.http import Http
            from lazyset.runtime.pickling import Secret

            return (http := Http(**options)), url if http.unstrip_protocol(url) == url else Secret(url)
        if protocol in ("s3", "s3a"):
            require("s3fs", "s3")
    from fsspec.core import url_to_fs

    return url_to_fs(url, **options)


def options_for(url: str, storage_options: Mapping[str, Any] | None, token: Token) -> dict[str, Any]:
    """Returns the options of the file system that holds a URL."""
    protocol, options = url.partition("://")[0], dict(storage_options or {})
    keyed = {key: options.pop(key) for key in (*_KEYS, protocol) if key in options}
    return with_token(protocol, url, options | keyed.get(protocol, {}), token)
