import pytest
from ai00_client import CONFIG, DEMO, NO_GPU, TUNED, Client, lay_out
from scripted import write_scripted_model
from serving import DEVICE, EXACT, ON_DEVICE, Server
from tensors import write_random_model

# An ai00 configuration chooses its own device, unless the tests are asked to run on another.
AI00_FLAGS, AI00_ENV = (("--threads", 1), NO_GPU) if DEVICE == "cpu" else (ON_DEVICE, {})


@pytest.fixture
def serve(binary, offline, tmp_path):
    """Starts `godwit serve FLAGS` in tmp_path, on a free port. Unless the test stops it itself, it
    must last to the test's end, and then exit cleanly."""
    servers = []

    def start(*flags, env=None, port=0, **options):
        command = [binary, "serve", "--port", port, *flags]
        servers.append(Server(command, tmp_path, offline(tmp_path) | (env or {}), **options))
        return servers[-1]

    yield start
    statuses = [(each.stop(), each.log()) for each in servers if each.process.returncode is None]
    assert all(status == 0 for status, _ in statuses), statuses


@pytest.fixture
def serve_demo(serve):
    return lambda *flags, **options: serve("-m", "demo", *EXACT, *flags, **options)


def shared_server(binary, offline, folder, *flags):
    server = Server([binary, "serve", "--port", 0, *flags, *EXACT], folder, offline(folder))
    yield server
    assert server.stop() == 0, server.log()


@pytest.fixture(scope="session")
def demo(binary, offline, tmp_path_factory):
    """One server of the demo model, for all tests that need no flags and change nothing."""
    yield from shared_server(binary, offline, tmp_path_factory.mktemp("demo"), "-m", "demo")


@pytest.fixture(scope="session")
def world(binary, offline, tmp_path_factory):
    """The same for a random model with the World vocabulary."""
    folder = tmp_path_factory.mktemp("world")
    write_random_model(folder / "world.st")
    yield from shared_server(binary, offline, folder, "-m", "world.st")


@pytest.fixture(scope="session")
def scripted(binary, offline, tmp_path_factory):
    """The same for the model of scripted.py, under any name."""
    folder = tmp_path_factory.mktemp("scripted")
    yield from shared_server(binary, offline, folder, *write_scripted_model(folder), "--alias", "*")


@pytest.fixture
def site(tmp_path):
    lay_out(tmp_path)
    return tmp_path


@pytest.fixture
def ai00(serve, site):
    """Starts a server as ai00's users do: in `site`, with this text as its Config.toml."""

    def start(config, *flags, **options):
        (site / CONFIG).write_text(config)
        return Client(
            serve(*(AI00_FLAGS if "--device" not in flags else ()), *flags, env=AI00_ENV, **options)
        )

    return start


@pytest.fixture(scope="session")
def api(binary, offline, tmp_path_factory):
    """One such server, of the demo model with a tuned state, for tests that change nothing."""
    folder = tmp_path_factory.mktemp("ai00")
    lay_out(folder)
    (folder / CONFIG).write_text(DEMO + TUNED)
    server = Server([binary, "serve", "--port", 0, *AI00_FLAGS], folder, offline(folder) | AI00_ENV)
    yield Client(server)
    assert server.stop() == 0, server.log()
