"""The settings objects that `load_dataset` accepts."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from lazyset.errors import UnsupportedError


class DownloadMode(StrEnum):
    """What is reused. The second mode converts text files again, and the third also fetches remote files again."""

    REUSE_DATASET_IF_EXISTS = "reuse_dataset_if_exists"
    REUSE_CACHE_IF_EXISTS = "reuse_cache_if_exists"
    FORCE_REDOWNLOAD = "force_redownload"


class VerificationMode(StrEnum):
    """The mode is ignored, since a file is checked as it is read."""

    ALL_CHECKS = "all_checks"
    BASIC_CHECKS = "basic_checks"
    NO_CHECKS = "no_checks"


@dataclass
class DownloadConfig:
    """Of these settings, only `cache_dir`, `force_download`, `token` and `storage_options` have an effect.

    `proxies` and `local_files_only` raise: set `HTTPS_PROXY` or `HF_HUB_OFFLINE=1` instead. The others are
    ignored, since there is no step of its own that downloads or extracts. `settings.retries` is the number of retries.
    """

    cache_dir: str | None = None
    force_download: bool = False
    resume_download: bool = False
    local_files_only: bool = False
    proxies: dict[str, str] | None = None
    user_agent: str | None = None
    extract_compressed_file: bool = False
    force_extract: bool = False
    delete_extracted: bool = False
    extract_on_the_fly: bool = False
    use_etag: bool = True
    num_proc: int | None = None
    max_retries: int = 1
    token: str | bool | None = field(default=None, repr=False)
    storage_options: dict[str, Any] = field(default_factory=dict, repr=False)
    download_desc: str | None = None
    disable_tqdm: bool = False

    def __post_init__(self) -> None:
        if self.proxies or self.local_files_only:
            raise UnsupportedError(
                "Set HTTPS_PROXY in place of proxies=, and HF_HUB_OFFLINE=1 in place of local_files_only=."
            )
