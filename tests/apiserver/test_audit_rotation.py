import gzip
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from kubejam_apiserver.front.audit.logfile import LogFile
from kubejam_apiserver.front.audit.settings import LogSettings

LINES = [b"%d%s\n" % (number, b"x" * 400_000) for number in range(7)]


def write(folder, lines, **settings):
    """Returns the files, oldest first."""
    with closing(LogFile(LogSettings(path=str(folder / "audit.log"), maxsize=1, **settings))) as file:
        file.write(lines)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("compress", [False, True])
def test_rotation_loses_and_splits_no_line_and_keeps_files_private(tmp_path, compress):
    write(tmp_path / "new", LINES[:1])
    files = write(tmp_path / "new", LINES[1:], compress=compress)
    contents = [gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files]
    assert contents == [b"".join(LINES[start : start + 2]) for start in (0, 2, 4, 6)]
    assert files[0].match("audit-????-??-??T??-??-??.???.log" + ".gz" * compress)
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


def test_only_the_newest_backups_are_kept(tmp_path):
    assert [file.read_bytes()[:1] for file in write(tmp_path, LINES, maxbackup=1)] == [b"4", b"6"]


def test_old_backups_go_and_other_files_stay(tmp_path):
    stamps = (f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H-%M-%S}.000" for days in (3, 1))
    old, recent = (tmp_path / f"audit-{stamp}.log" for stamp in stamps)
    others = [tmp_path / "audit-notes.log", tmp_path / f"other-{old.name}"]
    for path in (old, recent, *others):
        path.touch()
    files = write(tmp_path, LINES[:3], maxage=2)
    assert old not in files and {recent, *others} < set(files)
