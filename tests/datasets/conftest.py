import pytest


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, and no RSISOD_DATA."""
    monkeypatch.delenv("RSISOD_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "rsisod"
