import re
import shutil
import subprocess
from pathlib import Path

import pytest

import minifuser as mf
from minifuser_tui.commands import doctor
from processes import needs_linux, run_python

DOCTOR = "from minifuser_tui.cli import app; app(['doctor'])"


@pytest.mark.kernel
def test_it_tries_every_device():
    process = run_python(DOCTOR, MINIFUSER_VECTOR_WIDTH="8")
    assert process.returncode == 0
    for device in mf.devices():
        assert f"{device.index}: {device.name}" in process.stdout
    assert process.stdout.count("built and ran a kernel") == len(mf.devices())
    widths = re.findall(r"vectors of \d+ floats, but MINIFUSER_VECTOR_WIDTH is 8", process.stdout)
    assert len(widths) == sum(device.kind == "cpu" for device in mf.devices())


@needs_linux
def test_with_no_device_it_says_what_to_install(tmp_path):
    (tmp_path / "dead.icd").write_text("no_such_driver.so")
    process = run_python(DOCTOR, OCL_ICD_VENDORS=str(tmp_path / "dead.icd"), OCL_ICD_FILENAMES="")
    assert process.returncode == 1
    assert "No OpenCL device works" in process.stderr and "pocl" in process.stderr


@needs_linux
@pytest.mark.skipif(not shutil.which("cc"), reason="making a broken driver takes a C compiler")
def test_it_survives_a_driver_that_crashes_and_names_it(tmp_path):
    source = b"__attribute__((constructor)) void crash(void) { *(volatile int *)0 = 1; }"
    library = tmp_path / "libcrash.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, check=True)
    (tmp_path / "crash.icd").write_text(str(library))
    process = run_python(DOCTOR, OCL_ICD_VENDORS=str(tmp_path))
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert f"Only {tmp_path / 'crash.icd'}:\n  fails: the driver crashed" in process.stdout


def test_it_says_that_an_administrators_terminal_hides_intels_runtime(monkeypatch):
    monkeypatch.setattr(doctor, "intel_library", lambda: Path("/intelocl64.dll"))
    assert doctor._obstacle_to_intels_runtime() is None or doctor._is_administrator()
    monkeypatch.setattr(doctor, "_is_administrator", lambda: True)
    assert "ignores OCL_ICD_FILENAMES" in doctor._obstacle_to_intels_runtime()
