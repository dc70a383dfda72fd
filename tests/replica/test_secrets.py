"""Credentials, TLS and settings. The rig also looks for credentials in all that is printed."""

import shutil
import subprocess
from pathlib import Path

import pytest
from relay import Relay
from rig import wait_for

TOKEN = "a-session-token/with+signs="


def test_signatures_are_checked(rig):
    rig.write(5)
    refused = rig.finish(rig.start_push(AWS_SECRET_ACCESS_KEY="another-secret"), 1)
    assert "check AWS_SECRET_ACCESS_KEY" in refused.err and "another-secret" not in refused.err
    assert "create the bucket" in rig.ckptctl("push", rig.store, "s3://absent/x", code=1).err
    assert rig.sizes() == {}


@pytest.mark.parametrize("status", [200, 307, 403, 500])
def test_nothing_that_a_server_echoes_is_repeated(rig, relay, status):
    secrets, seen = [rig.server.key, rig.server.secret, TOKEN], []

    def echo(request):
        seen.append(request.headers)
        body = "".join(f"<Code>{each}</Code><Message>{each}</Message>" for each in secrets)
        place = f"http://127.0.0.1:{relay.port}/elsewhere/{rig.server.key}"
        request.answer(status, body.encode(), {"Location": place, "ETag": rig.server.key})

    relay.meddle = echo
    rig.write(5)
    rig.environment |= {"AWS_SESSION_TOKEN": TOKEN, "AWS_DEFAULT_REGION": "eu-north-1"}
    code = 5 if status == 200 else 1
    patience = ["--timeout", "1"] if status == 500 else []  # the one that is asked again
    texts = [rig.finish(rig.start_push(*patience), code).err]
    texts += [rig.ckptctl("pull", *patience, rig.url, rig.folder / "no", code=code).err]
    texts += [rig.store.read_bytes()[:65536].decode("latin-1")]
    assert rig.status()["replica"]["error"]
    assert not any(secret in text for secret in secrets for text in texts)
    assert not any("elsewhere" in path for _, path in relay.requests)
    assert seen[0]["x-amz-security-token"] == TOKEN
    assert "x-amz-security-token" in seen[0]["Authorization"]
    assert "/eu-north-1/s3/aws4_request" in seen[0]["Authorization"]


def test_no_file_or_command_line_holds_credentials(rig):
    rig.write(50)
    follower = rig.follow()
    wait_for(rig.held_step)
    contents = [Path(f"/proc/{follower.pid}/cmdline").read_bytes()]
    rig.stop(follower)
    rig.ckptctl("pull", rig.url, rig.folder / "copy")
    contents += [path.read_bytes() for path in rig.folder.iterdir()]
    contents += map(rig.server.get, rig.sizes())
    for secret in [rig.server.key, rig.server.secret]:
        assert not any(secret.encode() in each for each in contents)


@pytest.mark.parametrize(
    "url, variables, message",
    [
        ("s3://{key}:{secret}@tests/x", {}, "must hold no credentials"),
        ("s3://tests/x?X-Amz-Credential={key}", {}, "must hold no credentials"),
        ("s3://tests/{secret}", {}, "must hold no credentials"),
        ("tests/{secret}", {}, "s3://BUCKET/PREFIX"),
        ("s3://tests/a/../b", {}, "may be empty"),
        ("s3://tests/a//b", {}, "may be empty"),
        ("s3://tests/x", {"AWS_ENDPOINT_URL": "http://{key}:{secret}@127.0.0.1:1"}, "credentials"),
        ("s3://tests/x", {"AWS_ENDPOINT_URL_S3": "127.0.0.1:1"}, "AWS_ENDPOINT_URL_S3 must be"),
        ("s3://tests/x", {"AWS_REGION": "{secret}"}, "AWS_REGION must be a region"),
        ("s3://tests/x", {"AWS_SECRET_ACCESS_KEY": "{secret}\n"}, "holds a line break"),
        ("s3://tests/x", {"AWS_ACCESS_KEY_ID": ""}, "AWS_ACCESS_KEY_ID is not set"),
        ("s3://tests/x", {"AWS_CA_BUNDLE": "/nowhere"}, "AWS_CA_BUNDLE names no file"),
    ],
)
def test_a_wrong_setting_is_named_and_nothing_is_sent(rig, relay, url, variables, message):
    secrets = {"key": rig.server.key, "secret": rig.server.secret}
    variables = {name: value.format(**secrets) for name, value in variables.items()}
    url = url.format(**secrets)
    assert message in rig.ckptctl("push", rig.store, url, code=2, **variables).err
    assert message in rig.ckptctl("pull", url, rig.store, code=2, **variables).err
    rig.ckptctl("push", url, "s3://tests/x", url, code=2)
    assert relay.requests == []


def certificate(folder, address):
    paths = folder / f"{address}.pem", folder / f"{address}.key"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", f"/CN={address}", "-addext", f"subjectAltName=IP:{address}"]
    subprocess.run(
        [*command, "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True
    )
    return paths


@pytest.mark.skipif(not shutil.which("openssl"), reason="there is no openssl")
def test_certificates_are_verified(rig, tmp_path):
    rig.write(30)
    right, misnamed = certificate(tmp_path, "127.0.0.1"), certificate(tmp_path, "127.0.0.2")
    for shown, trusted in [(right, ""), (right, misnamed[0]), (misnamed, misnamed[0])]:
        with Relay(rig.server.port, shown) as relay:
            endpoint = f"https://127.0.0.1:{relay.port}"
            pusher = rig.start_push(AWS_ENDPOINT_URL=endpoint, AWS_CA_BUNDLE=trusted)
            assert "cannot be verified" in rig.finish(pusher, 1).err
            assert relay.requests == []
    with Relay(rig.server.port, right) as relay:
        rig.push(AWS_ENDPOINT_URL_S3=f"https://127.0.0.1:{relay.port}/", AWS_CA_BUNDLE=right[0])
        assert relay.requests
    assert rig.restored_step() == 30
