import sys

import pytest


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder. Loading a user's file adds to the path, so that is put back."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path
