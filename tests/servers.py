"""Servers on loopback: plain files over HTTP, and a stand-in for the Hub that its real client talks to."""

import base64
import hashlib
import json
import re
import sys
import threading
import time
from collections import Counter
from fnmatch import fnmatch
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_PACKET_BYTES = 64 << 10


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.body, self.extra_headers = self.rfile.read(int(self.headers.get("Content-Length", 0))), {}
        owner = self.server.owner
        owner.requests.append((self.command, self.path, dict(self.headers)))
        threading.Event().wait(owner.latency)  # Tests replace `time.sleep`, to see what clients wait for.
        owner.before(self) or self.server.answer(self)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def send(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, {"Content_Length": len(body), **headers})
        if self.command != "HEAD":
            self.wfile.write(body)
        return True

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in (self.extra_headers | headers).items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


@lru_cache(maxsize=1024)
def git_oid(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@lru_cache(maxsize=1024)
def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Files:
    """Serves what `put` is given, and counts `requests` and the bytes of files that are `sent`.

    - `faults` are used up a request at a time: a status to answer with, "cut" to drop the connection, or None.
    - `before` is called with each request, and may answer it and return True.
    - `version` gives the headers that tell a content's version.
    - Without `ranges` it sends only whole files, and without `lengths` it sends them in chunks.
    - `latency` is the seconds before each answer, and `bandwidth` the bytes a second of all connections together.
    """

    def __init__(self):
        self._servers, self._lock, self._busy_until = [], threading.Lock(), 0
        self.reset()
        self.url = self._listen(self.answer)

    def _listen(self, answer):
        self._servers.append(server := _Server(("127.0.0.1", 0), _Handler))
        server.owner, server.answer = self, answer
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    def reset(self):
        self.files, self.requests, self.sent = {}, [], 0
        self.faults, self.before = iter(()), lambda request: False
        self.version = lambda content: {"ETag": f'"{git_oid(content)}"'}
        self.ranges, self.lengths, self.latency, self.bandwidth = True, True, 0, None

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def put(self, name, content):
        self.files[name] = content
        return f"{self.url}/{name}"

    def traffic(self):
        """Returns the bytes of files and the number of requests since the last call."""
        counts = self.sent, len(self.requests)
        self.sent, self.requests = 0, []
        return counts

    def answer(self, request):
        content = self.files.get(unquote(urlsplit(request.path).path)[1:])
        request.send(404) if content is None else self.send_file(request, content)

    def send_file(self, request, content, **headers):
        with self._lock:
            fault, status, headers = next(self.faults, None), 200, self.version(content) | headers
        if isinstance(fault, int):
            return request.send(fault)
        body, headers["Accept_Ranges"] = memoryview(content), "bytes" if self.ranges else "none"
        if self.ranges and (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))):
            start, stop = int(wanted[1]), min(int(wanted[2] or len(content)) + 1, len(content))
            if start >= len(content):
                return request.send(416, Content_Range=f"bytes */{len(content)}")
            status, headers["Content_Range"], body = 206, f"bytes {start}-{stop - 1}/{len(content)}", body[start:stop]
        framing = {"Content_Length": len(body)} if self.lengths else {"Transfer_Encoding": "chunked"}
        if request.command == "HEAD":
            return request.begin(status, headers | framing)
        request.close_connection = is_cut = fault == "cut"
        body = body[: len(body) // 2] if is_cut else body
        # Without a limit all of it counts at once, so that the count does not depend on when a client hangs up.
        self._count(0 if self.bandwidth else len(body))
        request.begin(status, headers | framing)
        for start in range(0, len(body), _PACKET_BYTES):
            packet = body[start : start + _PACKET_BYTES]
            self._count(len(packet) if self.bandwidth else 0)
            request.wfile.write(packet if self.lengths else b"%x\r\n%b\r\n" % (len(packet), packet))
        return None if self.lengths or is_cut else request.wfile.write(b"0\r\n\r\n")

    def _count(self, nbytes):
        """Counts bytes, and waits until the link has carried them."""
        with self._lock:
            self.sent += nbytes
            if not self.bandwidth:
                return
            # A little slack makes up for waits that last too long.
            until = self._busy_until = max(self._busy_until, time.monotonic() - 0.005) + nbytes / self.bandwidth
        threading.Event().wait(until - time.monotonic())


class Hub(Files):
    """Answers as the Hub's documentation says, and as its client expects. Large files go through Git LFS, not Xet.

    - Trees come in pages of `page` entries, joined by `Link` headers. `X-Error-Code` tells what an error is.
    - Anyone may see a gated repository's description, listing and card.
    - A large file is redirected to a signed URL at `storage_url`, which refuses tokens. `expire` ends all signatures.
    - Each kind of request has a `quota` for a window of five minutes, which `renew` ends.
    - A commit takes as many operations as the Hub advises, and no more.
    """

    USER = "me"
    MOST_OPERATIONS = 100
    WINDOW_SECONDS = 300
    LEAST_LARGE_BYTES = 10_000_000

    def __init__(self):
        super().__init__()
        self.storage_url = self._listen(self._answer_from_storage)

    def reset(self):
        super().reset()
        self.repositories, self.objects, self.messages, self.moved = {}, {}, [], {}
        self.large = (".parquet", ".arrow", ".gz", ".zst", ".zip", ".tar", ".png")
        self.page, self.quota, self._signature = 1000, {"api": 500, "resolvers": 3000}, 0
        self.renew()

    def renew(self):
        self.used, self._window_end = Counter(), time.monotonic() + self.WINDOW_SECONDS

    def expire(self):
        self._signature += 1

    def asked_for(self):
        """Returns the paths of the files that have been asked for since `traffic` was last called."""
        return {unquote(path.split("/", 6)[6]) for _, path, _ in self.requests if "/resolve/" in path}

    def files_of(self, name, branch="main"):
        repository = self.repositories[name]
        return repository["commits"][repository["refs"][branch]]

    def commit(self, name, files, branch="main", token=None, gated=False):
        repository = self.repositories.setdefault(name, {"refs": {}, "commits": {}, "token": token, "gated": gated})
        files = {path: body.encode() if isinstance(body, str) else body for path, body in files.items()}
        oids = {path: git_oid(body) for path, body in files.items()}
        sha = hashlib.sha1(repr((name, len(repository["commits"]), oids)).encode()).hexdigest()
        repository["commits"][sha], repository["refs"][branch] = files, sha
        return sha

    def answer(self, request):
        if self._is_over_quota(request) or self._answer_beside_repositories(request):
            return None
        parts = urlsplit(request.path)
        match = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/([\w-]+)(?:/([^/]+)(?:/(.*))?)?)?", parts.path)
        if match and match[1] in self.moved:
            return request.send(307, Location=request.path.replace(match[1], self.moved[match[1]], 1))
        repository, token = match and self.repositories.get(match[1]), request.headers.get("Authorization")
        is_stranger = not repository or (repository["token"] and token != f"Bearer {repository['token']}")
        if is_stranger and not (repository and repository["gated"]):
            return request.send(404 if token else 401, X_Error_Code="RepoNotFound")
        if is_stranger and match[2] not in (None, "revision", "tree", "paths-info") and match[4] != "README.md":
            return request.send(403 if token else 401, X_Error_Code="GatedRepo")
        revision = unquote(match[3] or "main")
        if match[2] == "branch":
            exists = revision in repository["refs"]
            repository["refs"].setdefault(revision, repository["refs"]["main"])
            return request.send(409 if exists else 200, {})
        sha = repository["refs"].get(revision, revision)
        if sha not in repository["commits"]:
            return request.send(404, X_Error_Code="RevisionNotFound")
        files, path = repository["commits"][sha], unquote(match[4] or "")
        if match[2] == "resolve" and path in files:
            return self._resolve(request, path, files[path], sha)
        if match[2] == "tree" and (entries := self._entries(files, path, parse_qs(parts.query))):
            start = int(parse_qs(parts.query).get("cursor", [0])[0])
            query = re.sub(r"&cursor=\d+", "", parts.query)
            link = f'<{self.url}{parts.path}?{query}&cursor={start + self.page}>; rel="next"'
            return request.send(
                200, entries[start : start + self.page], **{"Link": link} if entries[start + self.page :] else {}
            )
        if match[2] == "paths-info":
            wanted = parse_qs(request.body.decode())["paths"]
            return request.send(
                200, [each for each in self._entries(files, "", {"recursive": ["true"]}) if each["path"] in wanted]
            )
        if match[2] in (None, "revision"):
            about = {"id": match[1], "sha": sha, "private": bool(repository["token"]) and not repository["gated"]}
            about |= {"gated": repository["gated"] and "manual", "siblings": [{"rfilename": name} for name in files]}
            expanded = parse_qs(parts.query).get("expand", about)
            return request.send(200, {key: about[key] for key in about if key == "id" or key in expanded})
        if match[2] == "preupload":
            return request.send(200, {"files": [self._mode(files, each) for each in json.loads(request.body)["files"]]})
        if match[2] == "commit":
            return self._take_commit(request, match[1], revision, "create_pr" in parts.query)
        return request.send(404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)

    def _is_over_quota(self, request):
        kind = "resolvers" if "/resolve/" in request.path else "api"
        with self._lock:
            if time.monotonic() > self._window_end:
                self.renew()
            self.used[kind] += 1
            left, seconds = self.quota[kind] - self.used[kind], int(self._window_end - time.monotonic())
        request.extra_headers = {
            "RateLimit": f'"{kind}";r={max(left, 0)};t={seconds}',
            "RateLimit_Policy": f'"fixed window";"{kind}";q={self.quota[kind]};w={self.WINDOW_SECONDS}',
        }
        return left < 0 and request.send(429, {"error": "Too many requests."})

    def _is_large(self, path, size):
        return size > 0 and (path.endswith(self.large) or size >= self.LEAST_LARGE_BYTES)

    def _resolve(self, request, path, content, sha):
        if not self._is_large(path, len(content)):
            return self.send_file(request, content, X_Repo_Commit=sha)
        self.files[oid := sha256(content)] = content
        linked = {"X_Repo_Commit": sha, "X_Linked_Etag": f'"{oid}"', "X_Linked_Size": len(content)}
        return request.send(302, Location=f"{self.storage_url}/{oid}?Signature=signed-{self._signature}", **linked)

    def _answer_from_storage(self, request):
        parts = urlsplit(request.path)
        if "Authorization" in request.headers:
            return request.send(400, b"Only one way of signing in is allowed.")
        if request.command == "PUT":
            self.objects[sha256(request.body)] = request.body
            return request.send(200)
        if parts.query != f"Signature=signed-{self._signature}":
            return request.send(403, b"The request has expired.")
        return super().answer(request)

    def _answer_beside_repositories(self, request):
        path = urlsplit(request.path).path
        if path == "/api/validate-yaml":
            request.send(200, {})
        elif path == "/api/repos/create":
            self._create(request, json.loads(request.body))
        elif path.endswith(".git/info/lfs/objects/batch"):
            wanted = json.loads(request.body)["objects"]
            for each in wanted:
                if each["oid"] not in self.objects:
                    each["actions"] = {"upload": {"href": f"{self.storage_url}/{each['oid']}"}}
            request.send(200, {"transfer": "basic", "objects": wanted})
        else:
            return False
        return True

    def _create(self, request, asked):
        name = f"{asked['organization'] or self.USER}/{asked['name']}"
        token, exists = request.headers.get("Authorization", "").removeprefix("Bearer "), name in self.repositories
        if not exists:
            self.commit(name, {".gitattributes": ""}, token=token if asked.get("visibility") == "private" else None)
        request.send(409 if exists else 200, {"url": f"{self.url}/datasets/{name}"})

    def _mode(self, files, asked):
        path, large = asked["path"], self._is_large(asked["path"], asked["size"])
        ignored = any(fnmatch(path, line) for line in files.get(".gitignore", b"").decode().split())
        mode = {"path": path, "uploadMode": "lfs" if large else "regular", "shouldIgnore": ignored}
        if (body := files.get(path)) is not None:
            mode["oid"] = sha256(body) if large else git_oid(body)
        return mode

    def _take_commit(self, request, name, branch, as_pull_request):
        header, *changes = map(json.loads, request.body.splitlines())
        refs, files = self.repositories[name]["refs"], dict(self.files_of(name, branch))
        if len(changes) > self.MOST_OPERATIONS:
            return request.send(413, {"error": "Too many operations."})
        if header["value"].get("parentCommit", refs[branch]) != refs[branch]:
            return request.send(412, {"error": "A commit has happened since."})
        for kind, change in ((each["key"], each["value"]) for each in changes):
            if kind == "deletedFile":
                del files[change["path"]]
            else:
                large = kind == "lfsFile"
                files[change["path"]] = self.objects[change["oid"]] if large else base64.b64decode(change["content"])
        number = 1 + sum(ref.startswith("refs/pr/") for ref in refs)
        sha, page = (
            self.commit(name, files, f"refs/pr/{number}" if as_pull_request else branch),
            f"{self.url}/datasets/{name}",
        )
        self.messages.append((header["value"]["summary"], header["value"]["description"]))
        answer = {
            "commitOid": sha,
            "commitUrl": f"{page}/commit/{sha}",
            "pullRequestUrl": f"{page}/discussions/{number}",
        }
        return request.send(200, answer)

    def _entries(self, files, folder, query):
        entries = {}
        for path, body in files.items():
            entries[path] = {"type": "file", "path": path, "size": len(body), "oid": git_oid(body)}
            if self._is_large(path, len(body)):  # Git holds a pointer in its place.
                pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256(body)}\nsize {len(body)}\n"
                lfs = {"oid": sha256(body), "size": len(body), "pointerSize": len(pointer)}
                entries[path] |= {"oid": git_oid(pointer.encode()), "lfs": lfs}
            while path := path.rpartition("/")[0]:
                entries[path] = {"type": "directory", "path": path, "size": 0, "oid": "0" * 40}
        deep = query.get("recursive", ["false"])[0].lower() == "true"
        inside = [path for path in sorted(entries) if not folder or path.startswith(folder + "/")]
        return [entries[path] for path in inside if deep or path.rpartition("/")[0] == folder]
