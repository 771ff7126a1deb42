import pytest
from serving import EXACT, Server


@pytest.fixture
def serve(binary, offline, tmp_path):
    """Starts `godwit serve FLAGS` in tmp_path, on a free port. Unless the test stops it itself, it
    must last to the test's end, and then exit cleanly."""
    servers = []

    def start(*flags, env=None, **options):
        command = [binary, "serve", "--port", 0, *flags]
        servers.append(Server(command, tmp_path, offline(tmp_path) | (env or {}), **options))
        return servers[-1]

    yield start
    statuses = [(each.stop(), each.log()) for each in servers if each.process.returncode is None]
    assert all(status == 0 for status, _ in statuses), statuses


@pytest.fixture
def serve_demo(serve):
    return lambda *flags, **options: serve("-m", "demo", *EXACT, *flags, **options)


@pytest.fixture(scope="session")
def demo(binary, offline, tmp_path_factory):
    """One server of the demo model, for all tests that need no flags and change nothing."""
    folder = tmp_path_factory.mktemp("demo")
    server = Server([binary, "serve", "--port", 0, "-m", "demo", *EXACT], folder, offline(folder))
    yield server
    assert server.stop() == 0, server.log()
