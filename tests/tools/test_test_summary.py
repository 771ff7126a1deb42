"""The last line of test.sh, from reports that the real pytest and CTest write."""

import os
import shutil
import subprocess
import sys

import pytest

TESTS = """
import pytest

def test_passes(): pass
def test_fails(): assert False
def test_lacks_a_program(): pytest.skip("needs a program")
def test_lacks_hardware(): pytest.skip("this machine has no IPv6")
"""

CTEST = r"""
add_test(passes true)
add_test(skips printf "a.cpp:1: Skipped\\nthere is no GPU: a detail.\\n")
set_tests_properties(skips PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
"""


@pytest.fixture
def summarise(repository, tmp_path):
    def run(command, ci=""):
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"CI": ci}, capture_output=True)
        script = repository / "tools/test_summary.py"
        return subprocess.check_output([sys.executable, script, tmp_path / "out.xml"], text=True)

    return run


@pytest.mark.parametrize(
    ("ci", "expected"),
    [
        (
            "",
            "1 passed, 1 failed, 3 skipped (1: could not import 'absent'; 1: needs a program; "
            "1: this machine has no IPv6)\n",
        ),
        ("true", "1 passed, 3 failed, 1 skipped (1: this machine has no IPv6)\n"),
    ],
)
def test_a_missing_package_skips_a_test_except_in_ci(summarise, repository, tmp_path, ci, expected):
    shutil.copy(repository / "tests/conftest.py", tmp_path)
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_import.py").write_text("import pytest\npytest.importorskip('absent')")
    options = ["--junit-xml=out.xml", "--continue-on-collection-errors"]
    assert summarise([sys.executable, "-m", "pytest", *options], ci) == expected


def test_gives_the_reason_that_googletest_printed(summarise, tmp_path):
    (tmp_path / "CTestTestfile.cmake").write_text(CTEST)
    line = summarise(["ctest", "--output-junit", "out.xml"])
    assert line == "1 passed, 0 failed, 1 skipped (1: there is no GPU)\n"
