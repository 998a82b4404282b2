"""Runs a command beside a loopback S3 with one bucket, "models", kept in the folder ./bucket.

usage: s3_mock.py [OPTION...] -- COMMAND...

It follows Amazon's API reference where SeaweedFS is more lenient: signatures are worked out from
the decoded request, the bucket has a region and Object Lock, and pages are short, with '+' in
their tokens. Each request is appended to ./requests as a line of JSON.
"""

import argparse
import base64
import hashlib
import hmac
import json
import os
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

SECRET = "made/up+secret"
BUCKET = Path("bucket")
PAGE = 3
TOKEN_MARK = "1+/="

parser = argparse.ArgumentParser()
parser.add_argument("--region", default="us-east-1")
parser.add_argument("--wrong-region", choices=["301", "400", "location"], default="301")
parser.add_argument("--public", action="store_true", help="anyone may get objects, but not list")
parser.add_argument("--fail", action="append", default=[], help="STATUS,CODE[,HEADER: VALUE]")
parser.add_argument("--broken", default="", help="a key that always gets a 500")
parser.add_argument("command", nargs="+")
options = parser.parse_args()
lock = threading.Lock()


class Refusal(Exception):
    def __init__(self, status: int, code: str, header: str = "", more: str = "") -> None:
        self.status, self.header = status, header
        self.page = f"<Error><Code>{code}</Code>{more}</Error>".encode()


def wrong_region() -> Refusal:
    if options.wrong_region == "400":
        return Refusal(
            400, "AuthorizationHeaderMalformed", more=f"<Region>{options.region}</Region>"
        )
    if options.wrong_region == "location":
        return Refusal(307, "TemporaryRedirect", f"Location: {options.region}")
    return Refusal(301, "PermanentRedirect", f"x-amz-bucket-region: {options.region}")


def listing(query: dict[str, str]) -> bytes:
    token = query.get("continuation-token", TOKEN_MARK)
    if query.get("list-type") != "2" or not token.startswith(TOKEN_MARK):
        raise Refusal(400, "InvalidArgument")
    after = base64.b64decode(token.removeprefix(TOKEN_MARK)).decode()
    keys = sorted(str(path.relative_to(BUCKET)) for path in BUCKET.rglob("*") if path.is_file())
    keys = [key for key in keys if key.startswith(query["prefix"]) and key > after]
    page = f"<ListBucketResult><IsTruncated>{str(len(keys) > PAGE).lower()}</IsTruncated>"
    if len(keys) > PAGE:
        token = TOKEN_MARK + base64.b64encode(keys[PAGE - 1].encode()).decode()
        page += f"<NextContinuationToken>{token}</NextContinuationToken>"
    for key in keys[:PAGE]:
        size = (BUCKET / key).stat().st_size
        page += f"<Contents><Key>{escape(key)}</Key><Size>{size}</Size></Contents>"
    return (page + "</ListBucketResult>").encode()


class Handler(BaseHTTPRequestHandler):
    def check_signature(self, path: str, query: dict[str, str], body: bytes) -> None:
        fields = dict(re.findall(r"(\w+)=([^, ]+)", self.headers["Authorization"]))
        scope = fields["Credential"].split("/")[1:]
        if scope[1] != options.region:
            raise wrong_region()
        names = fields["SignedHeaders"].split(";")
        needed = {name.lower() for name in self.headers if name.lower().startswith("x-amz-")}
        if not needed | {"host"} <= set(names):
            raise Refusal(403, "AccessDenied")
        request = [
            self.command,
            quote(path),
            "&".join(f"{quote(k, safe='')}={quote(query[k], safe='')}" for k in sorted(query)),
            "".join(f"{name}:{self.headers[name].strip()}\n" for name in sorted(names)),
            ";".join(sorted(names)),
            hashlib.sha256(body).hexdigest(),
        ]
        digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
        text = f"AWS4-HMAC-SHA256\n{self.headers['x-amz-date']}\n{'/'.join(scope)}\n{digest}"
        key = f"AWS4{SECRET}".encode()
        for step in [self.headers["x-amz-date"][:8], options.region, "s3", "aws4_request", text]:
            key = hmac.digest(key, step.encode(), "sha256")
        if key.hex() != fields["Signature"]:
            raise Refusal(403, "SignatureDoesNotMatch")

    def answer(self, body: bytes) -> bytes:
        address = urlsplit(self.path)
        path, query = unquote(address.path), dict(parse_qsl(address.query))
        key = path.removeprefix("/models/")
        signed = self.headers.get("Authorization", "").startswith("AWS4-HMAC-SHA256 ")
        if options.fail:
            status, *rest = options.fail.pop(0).split(",", 2)
            raise Refusal(int(status), *rest)
        if signed:
            self.check_signature(path, query, body)
        elif not (options.public and self.command == "GET" and (BUCKET / key).is_file()):
            raise Refusal(403, "AccessDenied")
        if not key:
            return listing(query)
        if key == options.broken:
            raise Refusal(500, "InternalError")
        if self.command == "GET":
            if not (BUCKET / key).is_file():
                raise Refusal(404, "NoSuchKey")
            return (BUCKET / key).read_bytes()
        if self.headers["Content-MD5"] != base64.b64encode(hashlib.md5(body).digest()).decode():
            raise Refusal(400, "BadDigest" if "Content-MD5" in self.headers else "InvalidRequest")
        (BUCKET / key).parent.mkdir(parents=True, exist_ok=True)
        (BUCKET / key).write_bytes(body)
        return b""

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with lock, Path("requests").open("a") as log:
            try:
                status, header, page = 200, "", self.answer(body)
            except Refusal as refusal:
                status, header, page = refusal.status, refusal.header, refusal.page
            headers = {name.lower(): value for name, value in self.headers.items()}
            facts = {"method": self.command, "path": self.path, "status": status}
            print(json.dumps(facts | headers | {"at": time.monotonic()}), file=log)
        self.send_response_only(status)
        if header:
            self.send_header(*header.split(": ", 1))
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    do_PUT = do_GET


class Server(ThreadingHTTPServer):
    request_queue_size = 64


server = Server(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
Path("requests").write_text("")
environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
environment |= {
    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
    "AWS_ACCESS_KEY_ID": "tester",
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_SESSION_TOKEN": "made/up+token==",
    "no_proxy": "*",
}
sys.exit(subprocess.run(options.command, env=environment, check=False).returncode)
