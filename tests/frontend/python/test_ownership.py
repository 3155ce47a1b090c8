import site
import sys
import sysconfig
from pathlib import Path

import pytest

from minifuser.frontend.python import ownership

PACKAGES = Path(sysconfig.get_paths()["purelib"])


def is_users(file):
    return ownership.is_users({"__name__": "module", "__file__": str(file)}, home="")


@pytest.fixture(autouse=True)
def _nothing_remembered():
    ownership._library_folders.cache_clear()
    ownership._is_in_library.cache_clear()


def test_a_folder_is_compared_whole_however_it_is_spelt():
    assert not is_users(PACKAGES / "module.py")
    assert not is_users(PACKAGES.parent / "other" / ".." / PACKAGES.name / "module.py")
    assert is_users(f"{Path(sysconfig.get_paths()['stdlib'])}-notes/module.py")


def test_a_module_beside_the_environment_is_the_users_with_the_folders_of_windows(monkeypatch):
    monkeypatch.setattr(site, "getsitepackages", lambda: [sys.prefix, str(PACKAGES)])
    assert is_users(f"{sys.prefix}_helpers.py") and is_users(Path(sys.prefix, "helpers.py"))
    assert not is_users(PACKAGES / "module.py")
