import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import h5py
import numpy as np
import pytest

import mien
from mien.errors import MienError
from mien.ingest import download

SPLITS = ("train", "valid", "test")


@pytest.fixture
def repository(tmp_path):
    """MOSI in MFN's layout: two items a split, padded at the front."""
    (folder := tmp_path / "repository" / "data").mkdir(parents=True)
    items = np.random.default_rng(0).normal(size=(2, 20, 325))
    items[0, :15] = 0
    for split in SPLITS:
        for name, array in (("X", items), ("y", [-1.5, 2])):
            with h5py.File(folder / f"{name}_{split}.h5", "w") as file:
                file["data"] = array
    return folder.parent


@pytest.fixture
def server(repository, tmp_path, monkeypatch):
    """Stands in for the pinned source. Files named in `cut` break off halfway."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            path = repository / self.path.lstrip("/")
            if not path.is_file():
                return self.send_error(404)
            content = path.read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.wfile.write(content[: 1000 if path.name in server.cut else None])

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.cut, server.url = [], set(), f"http://127.0.0.1:{server.server_port}"
    files = sorted((repository / "data").iterdir())
    ids = subprocess.check_output(["git", "hash-object", *files], text=True, cwd=tmp_path).split()
    real = download.catalogue()
    checksums = {file.name: id_ for file, id_ in zip(files, ids, strict=True)}
    assert checksums.keys() == real.corpora["mosi"].checksums.keys()
    corpora = real.corpora | {
        "mosi": real.corpora["mosi"].model_copy(update={"checksums": checksums})
    }
    local = real.model_copy(update={"address": server.url, "corpora": corpora})
    monkeypatch.setattr(download, "catalogue", lambda: local)
    monkeypatch.setenv("MIEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    with server:
        yield server
        server.shutdown()


def test_the_command_prepares_mosi_and_cites_it(server, repository, tmp_path, command):
    printed = command(f"download mosi -o {tmp_path / 'corpus'} --mirror {server.url}/")
    assert "Zadeh, Zellers, Pincus and Morency" in printed
    corpus = mien.Corpus.open(tmp_path / "corpus")
    assert (corpus.name, corpus.task.targets[0].scale) == ("mosi", "mosi")
    assert corpus.lengths.tolist() == [5, 20] * 3
    widths = {name: len(layout.columns) for name, layout in corpus.layouts.items()}
    assert widths == {"text": 300, "audio": 5, "video": 20}
    with h5py.File(repository / "data" / "X_train.h5") as file:
        joined = np.hstack([modality.values[:5] for modality in corpus.modalities.values()])
        np.testing.assert_allclose(joined, file["data"][0, 15:], rtol=1e-6)


def test_only_what_the_cache_lacks_is_fetched(server, tmp_path):
    server.cut = {"y_test.h5"}
    with pytest.raises(MienError, match=r"y_test\.h5 .*try again"):
        mien.download("mosi", tmp_path / "corpus")
    (cached,) = tmp_path.glob("cache/**/X_train.h5")
    assert sorted(p.name for p in cached.parent.iterdir()) == [f"X_{s}.h5" for s in sorted(SPLITS)]
    assert not (tmp_path / "corpus").exists()
    cached.write_bytes(b"damaged")
    server.cut, server.requests = set(), []
    assert len(mien.download("mosi")) == 6
    assert server.requests == ["/data/X_train.h5", *(f"/data/y_{s}.h5" for s in sorted(SPLITS))]


def test_two_at_once_fetch_each_file_once(server, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(mien.download, ["mosi"] * 2, [tmp_path / "corpus"] * 2))
    assert len(server.requests) == len(mien.Corpus.open(tmp_path / "corpus")) == 6


def test_a_folder_is_a_mirror_and_is_checked_too(server, repository):
    path = repository / "data" / "y_valid.h5"
    content = path.read_bytes()
    path.write_bytes(content[:-1] + b"!")
    with pytest.raises(MienError, match=r"y_valid\.h5 does not match its checksum"):
        mien.download("mosi", mirror=repository)
    path.write_bytes(content)
    assert len(mien.download("mosi", mirror=repository)) == 6
    assert not server.requests


@pytest.mark.usefixtures("server")
@pytest.mark.parametrize(
    ("name", "message"),
    [("recola", "agreement; ask at"), ("mossi", "did you mean 'mosi'"), ("youtube", "Not Found")],
)
def test_what_cannot_be_fetched_says_why(name, message):
    with pytest.raises(MienError, match=message):
        mien.download(name)


@pytest.mark.usefixtures("server")
def test_real_pom_passes_the_pinned_checksums(data, repository):
    (repository / "new_data").mkdir()
    (repository / "new_data" / "pom").symlink_to(data / "pom")
    corpus = mien.download("pom")
    assert (len(corpus), len(corpus.task.names)) == (903, 17)
    assert (~corpus.covers(corpus.modalities["video"])).sum() == 486


@pytest.mark.parametrize("name", ["ict-mmmo", "youtube"])
def test_real_files_have_the_pinned_checksums(data, name):
    found = {path.name: download.blob_id(path.read_bytes()) for path in (data / name).iterdir()}
    assert found
    assert found.items() <= download.catalogue().corpora[name].checksums.items()
