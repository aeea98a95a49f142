import pytest

from shortcutbench.data import install
from shortcutbench.data.download import fetching


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch):
    def refuse(url, draft, target):
        pytest.fail(f"a test asked for {url}")

    for module in (fetching, install):
        monkeypatch.setattr(module, "fetch", refuse)
