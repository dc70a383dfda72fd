#!/usr/bin/env python3
"""A SeaweedFS that listens on loopback alone, and checks signatures.

As a program, from the top folder: seaweed.py COMMAND... runs the command with the AWS_* variables
of a fresh server, whose bucket is $TEST_BUCKET. It exits with 77 if there is no SeaweedFS.
It needs tests/python/plugin in PYTHONPATH.
"""

import concurrent.futures
import ctypes
import datetime
import hashlib
import hmac
import http.client
import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
import urllib.parse
from pathlib import Path
from xml.etree import ElementTree

from ports import free_port

WEED = Path("build/seaweedfs/bin/weed").absolute()
MISSING = "there is no SeaweedFS; tools/fetch/seaweedfs.sh installs it"
BUCKET = "tests"
PR_SET_PDEATHSIG = 1
SERVICES = ["master", "volume", "filer", "s3"]


def without_outside_settings(environment):
    outside = ("AWS_", "OMPI_", "SLURM_", "CONCORDIA_", "WEED_")
    return {
        name: value
        for name, value in environment.items()
        if not name.startswith(outside)
        and not name.lower().endswith("_proxy")
        and name not in ("RANK", "WORLD_SIZE")
    }


class Seaweed:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.key, self.secret = "AKIA" + secrets.token_hex(8).upper(), secrets.token_urlsafe(30)
        self.ports = {service: (free_port(), free_port()) for service in SERVICES}
        self.port = self.ports["s3"][0]
        identity = {
            "name": "tester",
            "credentials": [{"accessKey": self.key, "secretKey": self.secret}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.process = None
        # The server dies with the thread that started it, so that must be a lasting one.
        self.starter = concurrent.futures.ThreadPoolExecutor(1)

    def variables(self, port=None):
        return {
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
        }

    def start(self):
        command = [WEED, f"-logdir={self.folder}", "server", f"-dir={self.folder}", "-s3"]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        command += ["-master.peers=none", "-master.volumeSizeLimitMB=512", "-volume.max=64"]
        command += ["-volume.minFreeSpace=0", "-s3.port.iceberg=0", "-s3.iam=false"]
        command += [f"-s3.config={self.folder}/s3.json"]
        for service, (port, grpc) in self.ports.items():
            command += [f"-{service}.port={port}", f"-{service}.port.grpc={grpc}"]
        with open(self.folder / "log", "ab") as log:
            self.process = self.starter.submit(
                subprocess.Popen,
                command,
                cwd=self.folder,
                env=without_outside_settings(os.environ),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=lambda: ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
            ).result()
        deadline = time.monotonic() + 180
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError((self.folder / "log").read_text()[-4000:])
            time.sleep(0.1)

    def is_ready(self):
        try:
            self.request("PUT", None)
            # A server that has taken one write may still stall those that follow, for seconds.
            key, body = f"ready-{secrets.token_hex(8)}", b"x" * 1000
            tag = f'"{hashlib.md5(body).hexdigest()}"'
            conditions = [{}, {"if-match": tag}] * 2
            return all(self.request("PUT", key, body, unsigned=c)[0] == 200 for c in conditions)
        except OSError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()
        for port in (port for pair in self.ports.values() for port in pair):
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink(missing_ok=True)

    def request(self, method, key, body=b"", query=(), unsigned=()):
        path = f"/{BUCKET}" + ("" if key is None else "/" + urllib.parse.quote(key))
        query = urllib.parse.urlencode(sorted(query), quote_via=urllib.parse.quote)
        now = datetime.datetime.now(datetime.UTC).strftime("%Y%m%dT%H%M%SZ")
        digest = hashlib.sha256(body).hexdigest()
        headers = {
            "host": f"127.0.0.1:{self.port}",
            "x-amz-content-sha256": digest,
            "x-amz-date": now,
        }
        names, scope = ";".join(headers), f"{now[:8]}/us-east-1/s3/aws4_request"
        lines = [method, path, query, *(f"{n}:{v}" for n, v in headers.items()), "", names, digest]
        summary = hashlib.sha256("\n".join(lines).encode()).hexdigest()
        signature = f"AWS4{self.secret}".encode()
        for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{summary}"]:
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.key}/{scope}, SignedHeaders={names}, "
            f"Signature={signature.hex()}"
        )
        headers.update(unsigned)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, f"{path}?{query}" if query else path, body, headers)
            answer = connection.getresponse()
            return answer.status, answer.read()
        finally:
            connection.close()

    def get(self, key):
        status, body = self.request("GET", key)
        assert status == 200, (key, status, body)
        return body

    def put(self, key, body):
        assert self.request("PUT", key, body)[0] == 200

    def delete(self, key):
        assert self.request("DELETE", key)[0] == 204

    def sizes(self, prefix):
        """Of the keys under a prefix."""
        sizes, more = {}, []
        while True:
            query = [("list-type", "2"), ("prefix", prefix + "/"), *more]
            page = ElementTree.fromstring(self.request("GET", None, query=query)[1])
            for entry in page.findall("{*}Contents"):
                sizes[entry.findtext("{*}Key")] = int(entry.findtext("{*}Size"))
            if page.findtext("{*}IsTruncated") != "true":
                return sizes
            more = [("continuation-token", page.findtext("{*}NextContinuationToken"))]


def main():
    if not WEED.exists():
        print(f"SKIP: {MISSING}")
        return 77
    with tempfile.TemporaryDirectory(prefix="concordia-seaweed-") as folder:
        server = Seaweed(folder)
        server.start()
        try:
            environment = without_outside_settings(os.environ) | server.variables()
            return subprocess.call(sys.argv[1:], env=environment | {"TEST_BUCKET": BUCKET})
        finally:
            server.kill()


if __name__ == "__main__":
    sys.exit(main())
