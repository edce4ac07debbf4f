"""Labelling rows through a real service that limits its rate, fails, and outlives a job that is killed."""

import json
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

ROWS, CONCURRENCY, REFUSED = 400, 8, {13, 377}

JOB = """
import asyncio, json, sys, urllib.request
from lazyset import Dataset
from lazyset.udf import guard

guard.FIRST_WAIT_SECONDS = 0.002
url, kind = sys.argv[1:]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))

def label(row):
    with opener.open(f"{{url}}/{{row['n']}}") as response:
        return {{"label": response.read().decode()}}

async def label_later(row):
    return await asyncio.to_thread(label, row)

function, options = (label_later, {{"concurrency": {concurrency}}}) if kind == "async" else (label, {{}})
rows = Dataset.from_dict({{"n": range({rows})}}).map(function, cache="labels", on_error="null", retries=5, **options)
print(json.dumps([list(rows["label"]), list(rows.errors()["row"])]))
"""


class Service(BaseHTTPRequestHandler):
    def do_GET(self):
        server, row = self.server, int(self.path[1:])
        with server.lock:
            server.asked[row] += 1
            is_first = server.asked[row] == 1
            status = 400 if row in REFUSED else 429 if is_first and row % 5 == 0 else 200
            status = 503 if server.asked[row] < 3 and row % 41 == 0 else status
            server.paid[row] += status == 200
            if server.paid.total() == ROWS // 2 and server.victim:
                server.victim.kill()
                server.victim = None
        time.sleep(0.003)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b"label %d" % row)

    def log_message(self, *args):
        pass


@pytest.mark.parametrize(("kind", "in_flight"), [("async", CONCURRENCY), ("plain", 1)])
def test_no_answer_is_paid_for_twice_beyond_those_in_flight(tmp_path, monkeypatch, kind, in_flight):
    monkeypatch.setenv("LAZYSET_CACHE", str(tmp_path / "cache"))
    (job := tmp_path / "job.py").write_text(JOB.format(rows=ROWS, concurrency=CONCURRENCY))
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.lock, server.asked, server.paid = threading.Lock(), Counter(), Counter()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [sys.executable, job, f"http://127.0.0.1:{server.server_port}", kind]
        server.victim = killed = subprocess.Popen(command)
        assert killed.wait(120) == -signal.SIGKILL
        finished = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        server.shutdown()
    labels, failed = json.loads(finished.stdout)
    assert labels == [None if n in REFUSED else f"label {n}" for n in range(ROWS)] and failed == sorted(REFUSED)
    assert "failed on 2 of 400 rows (2 HTTPError)" in finished.stderr
    assert server.paid.total() - (ROWS - len(REFUSED)) <= in_flight
    assert not list((tmp_path / "cache").rglob("*.answers"))
