"""Who is an administrator, the file routes, and the web UI."""

import base64
import hashlib
import hmac
import json
import os
import random
import time
import tomllib
import zipfile

import pytest
from ai00_client import CONFIG, DEMO, LOCAL_ADMIN, TUNED, write_zip

SLOT, SECRET, KEY = "own-signing-secret", "own-app-secret", "own-api-key"
SECRETS = f"slot = '{SLOT}'\napp_keys = [{{ app_id = 'app', secret_key = '{SECRET}' }}]\n"
UNLOAD = "/admin/models/unload"


# The headers are {}, {"alg":1}, [] and {"alg":"RS256"}.
MALFORMED = [
    "..",
    "x",
    "e30.e30.x",
    "eyJhbGciOjF9.e30.x",
    "W10.e30.x",
    "eyJhbGciOiJSUzI1NiJ9.e30.x",
]


def token(secret, lifetime=600, algorithm="HS256"):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    parts = [{"alg": algorithm}, {"sid": "app", "exp": int(time.time()) + lifetime}]
    signed = b".".join(encode(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + encode(hmac.digest(secret.encode(), signed, "sha256"))).decode()


def bearer(text):
    return {"Authorization": "Bearer " + text}


def status(client, headers=None, query=""):
    return client.call("/admin/files/ls" + query, {"path": "assets/www"}, headers).status


def test_an_app_key_is_exchanged_for_a_token(ai00):
    client = ai00(DEMO + "[listen]\nexpire_sec = 5000\n" + SECRETS)
    for wrong in ({"app_id": "app", "app_secret": "x"}, {"app_id": "x", "app_secret": SECRET}):
        reply = client.call("/api/auth/exchange", wrong)
        assert reply.status == 403
        message = "NO-Match AppId and SecretKey"
        assert json.loads(reply.text) == {"token": None, "code": 403, "message": message}
    reply = client.call("/api/auth/exchange", {"app_id": "app", "app_secret": SECRET}).ok()
    given = reply.pop("token")
    assert reply == {"code": 200, "message": "SUCCESS"}
    claims = json.loads(base64.urlsafe_b64decode(given.split(".")[1] + "=="))
    assert claims == {"sid": "app", "exp": pytest.approx(time.time() + 5000, abs=300)}

    for good in (given, token(SLOT)):
        assert status(client, bearer(good)) == 200
    assert status(client, {"Proxy-Authorization": "Bearer " + given}) == 200
    unsigned = given[: given.rfind(".") + 1]
    for bad in (token("x"), token(SLOT, -5), token(SLOT, algorithm="none"), unsigned, *MALFORMED):
        assert status(client, bearer(bad)) == 403
    for secret in (SLOT, SECRET, given):
        assert secret not in client.server.log()


def test_every_admin_route_is_guarded(api):
    paths = [path for path in api.call("/api-docs/openapi.json").ok()["paths"] if "/admin" in path]
    assert len(paths) == 10
    for path in paths:
        api.call(path, {}).refusal(401)
    api.call(UNLOAD).refusal(401)


@pytest.mark.parametrize("slot", ["", "slot = 'ai00s'", "slot = 'permisionkey'"])
def test_published_secrets_neither_get_nor_sign_a_token(ai00, slot):
    secrets = ["ai00_is_good", "JUSTSECRET_KEY", ""]
    keys = "".join(f"[[listen.app_keys]]\napp_id = 'a'\nsecret_key = '{s}'\n" for s in secrets)
    client = ai00(f"{DEMO}[listen]\n{slot}\n{keys}")
    for secret in secrets:
        assert (
            client.call("/api/auth/exchange", {"app_id": "a", "app_secret": secret}).status == 403
        )
    for secret in ("ai00s", "permisionkey", ""):
        assert status(client, bearer(token(secret))) == 403


def test_force_pass_holds_only_for_direct_local_calls(ai00):
    client = ai00(DEMO + LOCAL_ADMIN + SECRETS, "--allow-host", "*")
    for host in ("localhost", "127.0.0.1:1", "[::1]:65530"):
        assert status(client, {"Host": host}) == 200
    for name, value in [
        ("Host", "example.org"),
        ("Host", "127.0.0.1.example.org"),
        ("Host", "localhost.example.org:80"),
        ("Forwarded", "for=127.0.0.1"),
        ("X-Forwarded-For", "127.0.0.1"),
        ("X-Real-IP", "127.0.0.1"),
        ("Via", "1.1 proxy"),
    ]:
        assert status(client, {name: value}) == 401
        assert status(client, {name: value} | bearer(token(SLOT))) == 200


def test_pages_of_other_origins_are_no_administrators(ai00):
    client = ai00(DEMO + LOCAL_ADMIN + SECRETS)
    for headers in [
        {"Origin": "https://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Referer": "https://example.org/page"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        for more in ({}, bearer(token(SLOT))):
            reply = client.call(UNLOAD, headers=headers | more)
            reply.refusal(403)
            assert "Access-Control-Allow-Origin" not in reply.headers
        client.call("/api/auth/exchange", {}, headers).refusal(403)
    client.call(UNLOAD, headers={"User-Agent": "Mozilla/5.0"}).refusal(403)
    asking = {"Origin": "https://example.org", "Access-Control-Request-Method": "POST"}
    preflight = client.call("/admin/models/load", headers=asking, method="OPTIONS")
    assert "Access-Control-Allow-Origin" not in preflight.headers
    client.complete().ok()

    assert status(client, {"Origin": f"http://127.0.0.1:{client.server.port}"}) == 200
    client.call(UNLOAD, headers={"User-Agent": "Mozilla/5.0", "Sec-Fetch-Site": "same-origin"}).ok()


def test_keys_guard_inference_and_no_token_rides_in_the_url(ai00):
    client = ai00(f"{DEMO}[listen]\napi_keys = ['{KEY}']\n{SECRETS}")
    client.complete().refusal(401)
    client.call("/api/models/list").refusal(401)
    client.call("/api/oai/completions", {"max_tokens": 1}, bearer(KEY)).ok()
    assert status(client, bearer(KEY)) == 403
    client.call("/api/models/info", None, bearer(token(SLOT))).ok()
    client.call("/api/oai/completions", {"max_tokens": 1}, bearer(token(SLOT))).refusal(401)
    assert status(client, query="?admin_token=" + token(SLOT)) == 401


def test_a_listing_hashes_as_ai00_does_and_anonymously_only_once(ai00, site):
    models = site / "assets/models"
    large = random.Random(1).randbytes(10_000_019)
    (models / "large").write_bytes(large)
    (models / "small").write_text("one")
    (models / "folder").mkdir()
    (models / "link").symlink_to(site / CONFIG)
    client = ai00(DEMO + LOCAL_ADMIN)

    def listing(*args):
        return {entry["name"]: entry for entry in client.call(*args).ok()}

    files = listing("/api/models/list")
    assert list(files) == ["demo.pth", "large", "other.pth", "small", "tuned.state"]
    assert files["demo.pth"]["info"] == client.info()["model"]
    pieces = b"".join(large[i * 1_000_001 :][:1_000_000] for i in range(10))
    assert files["large"]["sha"] == hashlib.sha256(pieces).hexdigest()
    sha = hashlib.sha256(b"one").hexdigest()
    expected = {"path": "assets/models/small", "name": "small", "size": 3, "sha": sha, "info": None}
    assert files["small"] == expected
    assert listing("/admin/files/ls", {"path": "assets/models"})["small"] == expected | {"sha": ""}

    stamp = (models / "small").stat().st_mtime_ns
    (models / "small").write_text("two")
    os.utime(models / "small", ns=(stamp, stamp))
    assert listing("/api/models/list") == files
    fresh = listing("/admin/files/dir", {"path": "assets/models", "is_sha": True})
    assert fresh["small"]["sha"] == hashlib.sha256(b"two").hexdigest()
    os.utime(models / "small", (1, 1))
    assert listing("/api/models/list") == fresh


def test_file_routes_stay_inside_their_roots(ai00, site):
    (site / "outside.toml").write_text("")
    (site / "assets/www/link").symlink_to(site)
    client = ai00(DEMO + LOCAL_ADMIN)
    for folder in (".", "assets/www/../..", "assets/www/link", str(site), "assets/www/absent"):
        reply = client.call("/admin/files/dir", {"path": folder})
        assert (reply.status, reply.text) == (403, "ERROR")
        for route in ("load", "save"):
            body = {"path": folder + "/outside.toml", "config": {}}
            client.call("/admin/files/config/" + route, body).refusal(403)
    assert (site / "outside.toml").read_text() == ""
    body = {"path": "assets/models/tuned.state", "config": {}}
    client.call("/admin/files/config/save", body).refusal(403)
    reply = client.call("/admin/files/config/load", body)
    assert (reply.status, reply.text) == (404, "NOT_FOUND")


def test_secrets_are_withheld_and_survive_a_save(ai00, site):
    more = f"API_KEYS = ['{KEY}']\nallow_hosts = ['a.test']\n[limits]\nstates = 3\n"
    client = ai00(DEMO + TUNED + LOCAL_ADMIN + SECRETS + more)
    (site / CONFIG).chmod(0o600)
    reply = client.call("/admin/files/config/load", {"path": CONFIG}, bearer(KEY))
    assert not any(secret in reply.text for secret in (SLOT, SECRET, KEY))
    config = reply.ok()
    assert (config["adapter"], config["web"]) == ("Auto", None)
    assert "max_batch" not in config["model"]

    def save(config, path=CONFIG):
        return client.call(
            "/admin/files/config/save", {"path": path, "config": config}, bearer(KEY)
        )

    config["model"]["max_batch"] = 4
    save(config).ok()
    assert client.call("/admin/files/config/load", {"path": CONFIG}, bearer(KEY)).ok() == config
    for sent in (config, {"model": {"max_batch": 4}}):
        (site / CONFIG).write_text(DEMO + LOCAL_ADMIN + SECRETS + more)
        save(sent).ok()
        saved = tomllib.loads((site / CONFIG).read_text())
        assert saved["listen"]["slot"] == SLOT
        assert saved["listen"]["app_keys"] == [{"app_id": "app", "secret_key": SECRET}]
        assert saved["listen"]["api_keys"] == [KEY]
        assert saved["listen"]["allow_hosts"] == ["a.test"]
        assert (saved["limits"], saved["adapter"]) == ({"states": 3}, {"Auto": {}})
    assert (site / CONFIG).stat().st_mode & 0o777 == 0o600
    assert client.call("/api/models/info", None, bearer(KEY)).ok()["reload"]["max_batch"] > 8

    before = (site / CONFIG).read_text()
    assert "max_batch" in save({"model": {"max_batch": 0}}).refusal(400)
    assert (site / CONFIG).read_text() == before
    (site / "assets/configs/new.toml").write_text("")
    assert "withheld" in save(config, "assets/configs/new.toml").refusal(400)


def test_unzip_replaces_a_folder_only_with_a_whole_safe_archive(ai00, site):
    client = ai00(DEMO + LOCAL_ADMIN + "[limits]\nunzip_bytes = 1000")
    archive, output = site / "assets/www/a.zip", site / "assets/unzip/out"
    (output / "old").write_text("old")
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16

    def unzip(target="assets/unzip/out/"):
        return client.call("/admin/files/unzip", {"zip_path": "assets/www/a.zip", "output": target})

    for entry in ({"../x": ""}, {"..\\x": ""}, {f"{site}/x": ""}, {link: ".."}, {"b": "b" * 1000}):
        write_zip(archive, {"a": "a"} | entry)
        unzip().refusal(404)
    archive.write_text("no archive")
    unzip().refusal(404)
    assert sorted(output.parent.rglob("*")) == [output, output / "old"]
    assert not (site / "x").exists()

    write_zip(archive, {"folder/": "", "folder/new": "new"})
    unzip("assets/models").refusal(403)
    unzip().ok()
    assert sorted(output.parent.rglob("*")) == [output, output / "folder", output / "folder/new"]
    assert (output / "folder/new").read_text() == "new"


def test_the_web_ui_and_its_plugins(ai00, site):
    write_zip(site / "assets/www/index.zip", {"index.html": "home", "js/app.js": "code"})
    for name in ("chess", "api"):
        write_zip(site / f"assets/www/plugins/{name}.zip", {"index.html": name})
    client = ai00(DEMO + "[web]")
    (site / "assets/temp/link").symlink_to(site / CONFIG)
    assert client.call("/").text == "home"
    assert client.call("/js/app.js").headers["Content-Type"].startswith("text/javascript")
    assert client.call("/plugins/chess/").text == "chess"
    assert client.call("/plugins/chess").headers["Location"] == "chess/"
    for path in (
        "/plugins/api/",
        "/link",
        "/../configs/Config.toml",
        "/%2e%2e/configs/Config.toml",
    ):
        assert client.call(path).status == 404
    client.call("/api/nothing").refusal(404)
    client.complete().ok()


def test_a_missing_web_ui_is_a_warning(ai00):
    client = ai00(DEMO + "[web]")
    assert "assets/www/index.zip" in client.server.log()
    assert "<title>Godwit</title>" in client.call("/").text
