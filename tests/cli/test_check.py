"""godwit check. tests/api/device_check_test.cpp gives it a faulty device."""

import re


def test_every_class_of_step_passes_on_the_cpu(godwit):
    report = godwit("check", "--device", "cpu").stdout.decode()
    assert re.match(r"godwit [\d.]+ on .+\nGraphics drivers: ", report)
    assert len(re.findall(r"^  ok .* error \S+, limit \S+$", report, re.MULTILINE)) == 65
    assert re.search(r"NF4 +decode 3 \+ prefill 100 ", report)
    assert report.endswith("Every check passed.\n")


def test_a_device_that_is_misspelt_or_absent_is_named(godwit):
    assert b"gpu0" in godwit("check", "--device", "gpu0", status=2).stderr
    assert b"cuda:99 is not available" in godwit("check", "--device", "cuda:99", status=1).stderr
