"""Servers on loopback: plain files over HTTP, and a stand-in for the Hub that its real client talks to."""

import base64
import hashlib
import json
import re
import sys
import threading
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.owner.requests.append((self.command, self.path, dict(self.headers)))
        self.server.owner.answer(self)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def send(self, status, body=b"", cut_at=None, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.close_connection = cut_at is not None
        if self.command != "HEAD":
            self.wfile.write(body[:cut_at])

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class Files:
    """`faults` are used up a request at a time: a status to answer with, "cut" to drop the connection, or None."""

    def __init__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.reset()
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.files, self.requests, self.faults, self.ranges, self.sent = {}, [], iter(()), True, 0

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def put(self, name, content):
        self.files[name] = content
        return f"{self.url}/{name}"

    def answer(self, request):
        content = self.files.get(unquote(urlsplit(request.path).path)[1:])
        request.send(404) if content is None else self.send_file(request, content)

    def send_file(self, request, content, **headers):
        fault, status = next(self.faults, None), 200
        if isinstance(fault, int):
            return request.send(fault)
        headers["ETag"] = f'"{hashlib.sha1(content).hexdigest()}"'
        if self.ranges and (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))):
            start, stop = int(wanted[1]), min(int(wanted[2] or len(content)) + 1, len(content))
            if start >= len(content):
                return request.send(416, Content_Range=f"bytes */{len(content)}")
            status, headers["Content_Range"] = 206, f"bytes {start}-{stop - 1}/{len(content)}"
            content = content[start:stop]
        self.sent += len(content) * (request.command == "GET")
        return request.send(status, content, len(content) // 2 if fault == "cut" else None, **headers)


class Hub(Files):
    """Lists trees in pages joined by `Link` headers, and tells errors by `X-Error-Code`, as the client expects.

    It takes pushes through Git LFS, not Xet. `before` is called with each request, and may answer it and return True.
    """

    PAGE = 3
    USER = "me"

    def reset(self):
        super().reset()
        self.repositories, self.objects, self.messages = {}, {}, []
        self.large, self.before = (".parquet",), lambda request: False

    def files_of(self, name, branch="main"):
        repository = self.repositories[name]
        return repository["commits"][repository["refs"][branch]]

    def commit(self, name, files, branch="main", token=None, gated=False):
        repository = self.repositories.setdefault(name, {"refs": {}, "commits": {}, "token": token, "gated": gated})
        files = {path: body.encode() if isinstance(body, str) else body for path, body in files.items()}
        sha = hashlib.sha1(repr((name, len(repository["commits"]), files)).encode()).hexdigest()
        repository["commits"][sha], repository["refs"][branch] = files, sha
        return sha

    def answer(self, request):
        if self.before(request) or self._answer_beside_repositories(request):
            return None
        parts = urlsplit(request.path)
        match = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/([\w-]+)(?:/([^/]+)(?:/(.*))?)?)?", parts.path)
        repository = self.repositories.get(match[1]) if match else None
        signed_in = repository and request.headers.get("Authorization") == f"Bearer {repository['token']}"
        if not repository or (repository["token"] and not signed_in):
            return request.send(401, X_Error_Code="GatedRepo" if repository and repository["gated"] else "RepoNotFound")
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
            return self.send_file(request, files[path], X_Repo_Commit=sha)
        if match[2] == "tree" and (entries := self._entries(files, path, parse_qs(parts.query))):
            start = int(parse_qs(parts.query).get("cursor", [0])[0])
            query = re.sub(r"&cursor=\d+", "", parts.query)
            link = f'<{self.url}{parts.path}?{query}&cursor={start + self.PAGE}>; rel="next"'
            return request.send(
                200, entries[start : start + self.PAGE], **{"Link": link} if entries[start + self.PAGE :] else {}
            )
        if match[2] == "paths-info":
            wanted = parse_qs(request.body.decode())["paths"]
            return request.send(
                200, [each for each in self._entries(files, "", {"recursive": ["true"]}) if each["path"] in wanted]
            )
        if match[2] in (None, "revision"):
            about = {"id": match[1], "sha": sha, "private": bool(repository["token"]) and not repository["gated"]}
            return request.send(200, about | {"siblings": [{"rfilename": name} for name in files]})
        if match[2] == "preupload":
            return request.send(200, {"files": [self._mode(files, each) for each in json.loads(request.body)["files"]]})
        if match[2] == "commit":
            return self._take_commit(request, match[1], revision, "create_pr" in parts.query)
        return request.send(404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)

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
                    each["actions"] = {"upload": {"href": f"{self.url}/objects/{each['oid']}"}}
            request.send(200, {"transfer": "basic", "objects": wanted})
        elif path.startswith("/objects/"):
            self.objects[hashlib.sha256(request.body).hexdigest()] = request.body
            request.send(200)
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
        path, large = asked["path"], asked["path"].endswith(self.large)
        ignored = any(fnmatch(path, line) for line in files.get(".gitignore", b"").decode().split())
        mode = {"path": path, "uploadMode": "lfs" if large else "regular", "shouldIgnore": ignored}
        if (body := files.get(path)) is not None:
            mode["oid"] = (hashlib.sha256(body) if large else hashlib.sha1(b"blob %d\0" % len(body) + body)).hexdigest()
        return mode

    def _take_commit(self, request, name, branch, as_pull_request):
        header, *changes = map(json.loads, request.body.splitlines())
        refs, files = self.repositories[name]["refs"], dict(self.files_of(name, branch))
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
            entries[path] = {"type": "file", "path": path, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
            if (oid := hashlib.sha256(body).hexdigest()) in self.objects:
                entries[path]["lfs"] = {"oid": oid, "size": len(body), "pointerSize": 130}
            while path := path.rpartition("/")[0]:
                entries[path] = {"type": "directory", "path": path, "size": 0, "oid": "0" * 40}
        deep = query.get("recursive", ["false"])[0].lower() == "true"
        inside = [path for path in sorted(entries) if not folder or path.startswith(folder + "/")]
        return [entries[path] for path in inside if deep or path.rpartition("/")[0] == folder]
