"""Just enough of the Hugging Face Hub's HTTP API, on loopback, for the real client to push and pull."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private = {}  # repository to its visibility
        self.commits = {}  # repository to commit to path to bytes
        self.blobs = {}
        self.refusal = None  # the status with which to refuse creating a repository


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body, status=200, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        routes = {
            "/api/repos/create": self.create,
            "/api/validate-yaml": lambda _: self.reply({}),
            "/api/models/([^/]+/[^/]+)": self.describe,
            "/api/models/(.+)/preupload/main": self.preupload,
            "/api/models/(.+)/commit/main": self.commit,
            r"/.+\.git/info/lfs/objects/batch": self.lfs_batch,
            "/blobs/(.+)": self.store,
            "/(.+)/resolve/([^/]+)/(.+)": self.resolve,
        }
        for pattern, action in routes.items():
            if match := re.fullmatch(pattern, self.path.partition("?")[0]):
                return action(body, *match.groups())
        self.reply({}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any

    def describe(self, _, repo):
        if repo not in self.server.private:
            return self.reply({}, 404, {"X-Error-Code": "RepoNotFound"})
        self.reply({"id": repo, "private": self.server.private[repo]})

    def create(self, body):
        if self.server.refusal:
            return self.reply({"error": "You may not create a model here"}, self.server.refusal)
        asked = json.loads(body)
        repo = f"{asked['organization']}/{asked['name']}"
        status = 409 if repo in self.server.private else 200
        self.server.private.setdefault(repo, bool(asked.get("private")) or asked.get("visibility") == "private")
        self.reply({"url": f"{self.server.url}/{repo}"}, status)

    def preupload(self, body, _):
        paths = [file["path"] for file in json.loads(body)["files"]]
        modes = ["lfs" if path.endswith(".safetensors") else "regular" for path in paths]
        files = [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in zip(paths, modes, strict=True)]
        self.reply({"files": files})

    def lfs_batch(self, body):
        objects = json.loads(body)["objects"]
        uploads = [
            item | {"actions": {"upload": {"href": f"{self.server.url}/blobs/{item['oid']}"}}} for item in objects
        ]
        self.reply({"transfer": "basic", "objects": uploads})

    def store(self, body, oid):
        self.server.blobs[oid] = body
        self.reply({})

    def commit(self, body, repo):
        files = {}
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "lfsFile":
                files[line["value"]["path"]] = self.server.blobs[line["value"]["oid"]]
        commit = hashlib.sha1(body).hexdigest()
        self.server.commits.setdefault(repo, {})[commit] = files
        self.reply({"commitUrl": f"{self.server.url}/{repo}/commit/{commit}", "commitOid": commit})

    def resolve(self, _, repo, revision, path):
        if repo not in self.server.commits:
            return self.reply({}, 404, {"X-Error-Code": "RepoNotFound"})
        commit = list(self.server.commits[repo])[-1] if revision == "main" else revision
        content = self.server.commits[repo][commit][path]
        self.reply(content, headers={"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'})
