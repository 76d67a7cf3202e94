import pytest

from scitfds.datasets.pointnet import builder as pointnet


@pytest.fixture(autouse=True)
def no_official_host(monkeypatch):
    """Keeps the user's mirror out of the tests, and the tests away from the real host."""
    monkeypatch.delenv("SCITFDS_MIRROR", raising=False)
    real = pointnet.Download

    def loopback_only(builder, dl_manager, url, manual_route):
        assert url.split("/")[2].split("@")[-1].startswith("127.0.0.1:"), url
        return real(builder, dl_manager, url, manual_route)

    monkeypatch.setattr(pointnet, "Download", loopback_only)
