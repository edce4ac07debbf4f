import json
import os
import tempfile
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import servers
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

_SCRATCH = tempfile.TemporaryDirectory()
_HUB = servers.Hub()  # Bound first, because the Hub's client reads its address as it is imported.
os.environ.update(
    HF_ENDPOINT=_HUB.url,
    HF_HUB_DISABLE_XET="1",
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
    NO_PROXY="127.0.0.1",
    HF_HOME=f"{_SCRATCH.name}/hf",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_DATASETS_DISABLE_PROGRESS_BARS="1",
    LAZYSET_CACHE=f"{_SCRATCH.name}/cache",
    AWS_EC2_METADATA_DISABLED="true",
)

import lazyset  # noqa: E402

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("EXAMPLES", "100")),
    suppress_health_check=list(HealthCheck),
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def hf():
    import datasets

    datasets.disable_caching()
    # Both would reach for hosts other than the stand-in.
    datasets.config.USE_PARQUET_EXPORT = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    return datasets


@pytest.fixture
def hub(monkeypatch, setting, tmp_path_factory):
    from helpers import forget_fetched
    from huggingface_hub import HfFileSystem, constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path_factory.mktemp("hub")))
    monkeypatch.setenv("HF_HUB_CACHE", constants.HF_HUB_CACHE)
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    setting(retry_wait=0.001)
    HfFileSystem.clear_instance_cache()
    forget_fetched()
    _HUB.reset()
    return _HUB


@pytest.fixture
def hf_online(hub, hf, monkeypatch):
    """`datasets`, allowed to ask the stand-in."""
    monkeypatch.setattr(hf.config, "HF_HUB_OFFLINE", False)
    assert hub.url == hf.config.HF_ENDPOINT
    return hf


@pytest.fixture
def web(setting):
    setting(retry_wait=0.001)
    server = servers.Files()
    yield server
    server.close()


@pytest.fixture(scope="module")
def dask():
    """A client of a real scheduler with two worker processes, on loopback."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "silence_logs": 50}
    options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, worker_dashboard_address="127.0.0.1:0", **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def s3():
    """A file system with the bucket `bucket`, and the storage options that reach it."""
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    options = {"key": "dummy", "secret": "dummy-secret", "endpoint_url": url}
    fs = s3fs.S3FileSystem(**options)
    fs.mkdir("bucket")
    yield fs, options
    server.stop()


@pytest.fixture
def same(hf):
    """Run a program against both libraries, check that the answers agree, and return ours."""
    from helpers import assert_identical

    def run(program):
        ours = program(lazyset)
        assert_identical(ours, program(hf))
        return ours

    return run


@pytest.fixture(params=[False, True], ids=["indexed", "streaming"])
def streaming(request):
    return request.param


@pytest.fixture
def setting(monkeypatch):
    return lambda **values: [monkeypatch.setattr(lazyset.settings, name, value) for name, value in values.items()]


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write_file


@pytest.fixture
def jsonl(write):
    return lambda name, rows: write(name, "".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def parquet(tmp_path):
    def write_file(columns, name="rows.parquet", **options):
        pq.write_table(pa.table(columns), tmp_path / name, **options)
        return str(tmp_path / name)

    return write_file


@pytest.fixture
def numbers(parquet):
    """20,000 rows of `id` and `text`, in row groups of 5,000."""
    path = parquet({"id": range(20_000), "text": [f"row {i}" for i in range(20_000)]}, row_group_size=5_000)
    return lazyset.load_dataset("parquet", data_files=path, split="train")


def pytest_itemcollected(item):
    if "torch" in item.name.partition("[")[2]:
        item.add_marker("torch")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("LAZYSET_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path_factory):
    """One for each test, so that none replays another's functions."""
    folder = tmp_path_factory.getbasetemp() / f"cache-{uuid.uuid4().hex}"
    monkeypatch.setenv("LAZYSET_CACHE", str(folder))
    return folder


@pytest.fixture
def computed(monkeypatch):
    """How many rows functions have run on here since the last look. A proved one cannot count them itself."""
    from lazyset.physical.functions.task import Task

    counts, compute = [], Task.compute

    def counting(*args, **options):
        result = compute(*args, **options)
        counts.append(len(result.rows))
        return result

    def since_last_look():
        total = sum(counts)
        counts.clear()
        return total

    monkeypatch.setattr(Task, "compute", counting)
    return since_last_look
