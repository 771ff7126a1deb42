"""HTTP itself, as bytes on a socket."""

import json
import re
import socket
import ssl
import subprocess

import pytest
from serving import ENDLESS

BODY = b'{"prompt": "hi"}'
TOKENS = b'"tokens":[104,105]'
POST = b"POST /tokenize HTTP/1.1\r\nHost: localhost\r\n"
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"
CLOSE = b"Connection: close\r\n\r\n"


def length(body):
    return b"Content-Length: %d\r\n" % len(body)


def talk(server, *parts):
    """All that the server says until it closes."""
    with server.socket() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for part in parts:
            connection.sendall(part)
        return connection.makefile("rb").read()


def statuses(reply):
    return [int(status) for status in re.findall(rb"HTTP/1\.1 (\d+)", reply)]


def test_connection_outlasts_streams_and_refusals(demo):
    connection = demo.connect()
    stream = json.dumps({"prompt": "a", "max_tokens": 2, "stream": True})
    ports = set()
    for body, status in [(stream, 200), ("{", 400), (BODY, 200)]:
        connection.request("POST", "/v1/completions", body)
        response = connection.getresponse()
        assert response.status == status and response.read()
        ports.add(connection.sock.getsockname())
    connection.close()
    assert len(ports) == 1


def test_pipelined_requests_are_answered_in_order(demo):
    first = POST + length(BODY) + b"\r\n" + BODY + b"\r\n"
    reply = talk(demo, first + (HEALTH + b"\r\n") * 3000 + HEALTH + CLOSE)
    assert statuses(reply) == [200] * 3002
    assert reply.index(TOKENS) < reply.index(b'"ok"')


def test_chunked_body_a_byte_at_a_time(demo):
    chunks = b"5\r\n%s\r\nb;note=1\r\n%s\r\n0\r\n\r\n" % (BODY[:5], BODY[5:])
    request = POST + b"Transfer-Encoding: chunked\r\n" + CLOSE + chunks
    assert TOKENS in talk(demo, *(bytes([byte]) for byte in request))


def test_expect_continue(demo):
    with demo.socket() as connection, connection.makefile("rb") as reader:
        connection.sendall(POST + length(BODY) + b"Expect: 100-continue\r\n" + CLOSE)
        assert reader.readline() == b"HTTP/1.1 100 Continue\r\n"
        connection.sendall(BODY)
        assert TOKENS in reader.read()
    huge = POST + b"Content-Length: 999999999999\r\nExpect: 100-continue\r\n\r\n"
    assert statuses(talk(demo, huge)) == [413]


def test_head_has_a_length_and_no_body(demo):
    reply = talk(demo, HEALTH.replace(b"GET", b"HEAD") + CLOSE)
    assert b"Content-Length: 15\r\n" in reply and reply.endswith(b"\r\n\r\n")


def test_stream_to_an_old_client_is_not_chunked(demo):
    body = b'{"prompt": "a", "max_tokens": 2, "stream": true}'
    reply = talk(demo, b"POST /v1/completions HTTP/1.0\r\n" + length(body) + b"\r\n" + body)
    assert re.search(rb"\r\n\r\n(data: .*\n\n)+\Z", reply) and b"chunked" not in reply


@pytest.mark.parametrize(
    "request_bytes, status",
    [
        (b"hello\r\n\r\n", 400),
        (b"GET /%zz HTTP/1.1\r\n\r\n", 400),
        (b"GET /a%00 HTTP/1.1\r\n\r\n", 400),
        (b"GET /absent HTTP/1.1\r\n\r\n", 404),
        (b"GET /v1/completions HTTP/1.1\r\n\r\n", 405),
        (b"GET http://x/heal%74h?a=b HTTP/1.1\r\n" + CLOSE, 200),
        (HEALTH + b"X: " + b"x" * 40_000 + b"\r\n\r\n", 431),
        (HEALTH + b"X: x\r\n" * 9000 + b"\r\n", 431),
        (POST + b"Content-Length: -1\r\n\r\n", 400),
        (POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n{}", 400),
        (POST + b"Transfer-Encoding: gzip\r\n\r\n" + HEALTH + b"\r\n", 400),
        (POST + b"Transfer-Encoding: chunked\r\n\r\nxyz\r\n", 400),
        (POST + b"Content-Encoding: gzip\r\n" + length(BODY) + b"\r\n" + BODY, 415),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_odd_request_gets_one_answer(demo, request_bytes, status):
    reply = talk(demo, request_bytes)
    assert statuses(reply) == [status]
    assert ("error" in json.loads(reply.partition(b"\r\n\r\n")[2])) == (status != 200)


def test_loopback_by_default(demo):
    assert demo.host == "127.0.0.1"


def test_ipv6_leaves_ipv4_alone(serve_demo):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    server = serve_demo("--ip", "::1")
    assert server.get("/health").status == 200
    socket.create_server(("127.0.0.1", server.port)).close()  # It would fail if that were taken.


@pytest.fixture
def make_certificate(tmp_path):
    def make(name):
        files = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        command += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        outputs = ["-out", files[0], "-keyout", files[1]]
        subprocess.run([*command.split(), *outputs], check=True, capture_output=True)
        return files

    return make


def test_tls(serve_demo, make_certificate):
    certificate, key = make_certificate("server")
    server = serve_demo("--tls-certificate", certificate, "--tls-key", key)
    assert server.url.startswith("https://")
    with pytest.raises(OSError):
        server.get("/health")
    server.tls = ssl.create_default_context(cafile=certificate)
    chunks = server.call("/v1/completions", prompt="A computer is", temperature=0, stream=True)
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == " a machine for p"
    assert server.call("/tokenize", prompt="x" * 200_000)["count"] == 200_000

    connection = server.send("POST", "/v1/completions", ENDLESS)
    server.wait_for_metric("running_answers", 1)
    connection.close()
    server.wait_for_metric("hang_ups_total", 1)


def test_the_key_that_ai00_publishes_is_warned_of(ai00, site, make_certificate):
    (site / "assets/certs").mkdir()
    for made, name in zip(make_certificate("server"), ("cert.pem", "key.pem"), strict=True):
        (site / "assets/certs" / name).write_bytes(made.read_bytes())
    assert "published" in ai00("model.name = 'demo.pth'\nlisten.tls = true").server.log()


def test_unusable_tls_files_are_named(godwit, make_certificate):
    (certificate, _), (_, other_key) = make_certificate("a"), make_certificate("b")
    for key in other_key, "absent.key":
        flags = ["-p", 0, "--tls-certificate", certificate, "--tls-key", key]
        assert str(key).encode() in godwit("serve", "-m", "demo", *flags, status=1).stderr
