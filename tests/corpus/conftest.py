import pytest

from vaeprobe.corpus import read_corpus


@pytest.fixture
def read(tmp_path):
    """Save text or bytes under a file name and read it as a split."""

    def save_and_read(content, name="rows.tsv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_corpus(path, **options)["test"]

    return save_and_read
