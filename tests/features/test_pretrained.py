import pytest

from mien.features.pretrained import _fetch

hub = pytest.importorskip("huggingface_hub")


def test_weights_that_the_cache_lacks_are_fetched_once(tmp_path, monkeypatch):
    """As after an interrupted download, or another program's use of the tokenizer alone."""
    (tmp_path / "config.json").touch()
    downloads = []

    def snapshot_download(name, local_files_only=False, **_):
        if not local_files_only:
            downloads.append(name)
            (tmp_path / "model.safetensors").touch()
        return tmp_path

    monkeypatch.setattr(hub, "snapshot_download", snapshot_download)
    _fetch("some/model", weights=False)
    assert not downloads
    for _ in range(2):
        assert (_fetch("some/model", weights=True) / "model.safetensors").exists()
    assert downloads == ["some/model"]
