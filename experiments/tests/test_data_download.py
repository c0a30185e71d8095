"""Downloads, from a server on loopback that stands in for the publishers."""

import gzip
import hashlib
import io
import socket
import struct
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from experiments.data import open_data_set
from experiments.data.publishers import ARCHIVES
from variants import UserError

IMAGES, LABELS = "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"


def cifar_archive():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for label, name in enumerate(ARCHIVES["cifar-10"][0].members):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = 3073
            tar.addfile(member, io.BytesIO(bytes([label]) * 3073))
    return packed.getvalue()


FILES = {
    IMAGES: gzip.compress(struct.pack(">4I", 0x803, 2, 28, 28) + bytes(2 * 28 * 28)),
    LABELS: gzip.compress(struct.pack(">2I", 0x801, 2) + bytes([7, 2])),
    "cifar-10-binary.tar.gz": cifar_archive(),
}


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(name := self.path.lstrip("/"))
        if name not in self.server.files:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(FILES[name])))
        self.end_headers()
        self.wfile.write(self.server.files[name])

    def log_message(self, *_):
        pass


def publish_at(port, monkeypatch):
    for name, archives in ARCHIVES.items():
        local = [
            replace(
                archive,
                url=f"http://127.0.0.1:{port}/{archive.name}",
                checksum=hashlib.sha256(FILES.get(archive.name, b"")).hexdigest(),
            )
            for archive in archives
        ]
        monkeypatch.setitem(ARCHIVES, name, local)


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELLAB_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.files, server.requests = dict(FILES), []
        publish_at(server.server_port, monkeypatch)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def labels_of(name, split):
    data = open_data_set(name, split)
    return next(data.batches(range(data.count), data.count))[1].tolist()


def test_a_split_is_downloaded_once_with_progress_on_stderr(server, capsys):
    assert labels_of("mnist", "test") == labels_of("mnist", "test") == [7, 2]
    assert server.requests == [IMAGES, LABELS]
    output = capsys.readouterr()
    assert f"Downloading {IMAGES}" in output.err
    assert not output.out


def test_one_archive_serves_both_cifar_splits(server):
    assert labels_of("cifar-10", "test") == [5]
    assert labels_of("cifar-10", "train") == [0, 1, 2, 3, 4]
    assert len(server.requests) == 1


def test_a_cache_that_lacks_a_batch_is_completed(tmp_path):
    open_data_set("cifar-10", "train")
    (tmp_path / "data/cifar-10/data_batch_3.bin").unlink()
    assert labels_of("cifar-10", "train") == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(bytes(len(FILES[IMAGES])), "wrong checksum"), (FILES[IMAGES][:9], "connection failed|wrong checksum")],
    ids=["altered", "broken off"],
)
def test_a_bad_download_is_not_kept(server, tmp_path, content, cause):
    server.files[IMAGES] = content
    with pytest.raises(UserError, match=cause):
        open_data_set("mnist", "test")
    assert not list((tmp_path / "data/mnist").iterdir())


def test_a_file_that_the_server_lacks():
    with pytest.raises(UserError, match=r"train-images-idx3-ubyte\.gz: the server answered 404"):
        open_data_set("mnist", "train")


@pytest.mark.parametrize(
    ("name", "files", "labels"),
    [("mnist", [IMAGES, LABELS], [7, 2]), ("cifar-10", ["cifar-10-binary.tar.gz"], [5])],
)
def test_without_a_network_the_advice_works(tmp_path, monkeypatch, name, files, labels):
    folder = tmp_path / "data" / name
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        publish_at(not_listening.getsockname()[1], monkeypatch)
        with pytest.raises(UserError, match="the connection failed") as error:
            open_data_set(name, "test")
        assert f"Put {' and '.join(files)} in {folder}," in str(error.value)
        for file in files:
            (folder / file).write_bytes(FILES[file])
        assert labels_of(name, "test") == labels
