"""Servers on loopback: plain files over HTTP, and a stand-in for the Hub that its real client talks to."""

import hashlib
import json
import re
import sys
import threading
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
    """Lists trees in pages joined by `Link` headers, and tells errors by `X-Error-Code`, as the client expects."""

    PAGE = 3

    def reset(self):
        super().reset()
        self.repositories = {}

    def commit(self, name, files, branch="main", token=None, gated=False):
        repository = self.repositories.setdefault(name, {"refs": {}, "commits": {}, "token": token, "gated": gated})
        files = {path: body.encode() if isinstance(body, str) else body for path, body in files.items()}
        sha = hashlib.sha1(repr((name, len(repository["commits"]), files)).encode()).hexdigest()
        repository["commits"][sha], repository["refs"][branch] = files, sha
        return sha

    def answer(self, request):
        parts = urlsplit(request.path)
        match = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/([\w-]+)(?:/([^/]+)(?:/(.*))?)?)?", parts.path)
        repository = self.repositories.get(match[1]) if match else None
        signed_in = repository and request.headers.get("Authorization") == f"Bearer {repository['token']}"
        if not repository or (repository["token"] and not signed_in):
            return request.send(401, X_Error_Code="GatedRepo" if repository and repository["gated"] else "RepoNotFound")
        revision = unquote(match[3] or "main")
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
            return request.send(200, {"id": match[1], "sha": sha, "siblings": [{"rfilename": name} for name in files]})
        return request.send(404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)

    def _entries(self, files, folder, query):
        entries = {}
        for path, body in files.items():
            entries[path] = {"type": "file", "path": path, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
            while path := path.rpartition("/")[0]:
                entries[path] = {"type": "directory", "path": path, "size": 0, "oid": "0" * 40}
        deep = query.get("recursive", ["false"])[0].lower() == "true"
        inside = [path for path in sorted(entries) if not folder or path.startswith(folder + "/")]
        return [entries[path] for path in inside if deep or path.rpartition("/")[0] == folder]
