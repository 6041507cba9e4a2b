import io
import shutil
import tarfile
import zipfile

import pytest

import periprep
from periprep.sources import input_files
from tests.support import copy_subjects, kill_when, read_dataframe, snapshot_directory, write_file


@pytest.fixture(scope="module")
def unpacked(muct, image_path, tmp_path_factory):
    raw = copy_subjects(muct, (directory := tmp_path_factory.mktemp("unpacked")) / "raw", slice(3), 3)
    for name in ("José/a b.JPG", "José/no-extension", "__MACOSX/000/x.jpg", ".hidden/x.jpg", "000/._x.jpg"):
        write_file(raw / name, image_path)
    write_file(raw / "000" / "notes.txt", b"notes")
    write_file(raw / "000" / "cut.jpg", image_path.read_bytes()[:999])
    periprep.crop(raw, directory / "out")
    return directory


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("kind", "root"), [("zip", "raw"), ("zip", "."), ("tar", "."), ("gztar", "raw"), ("zstdtar", ".")]
)
def test_archive_gives_the_bytes_of_the_directory(kind, root, unpacked, tmp_path):
    archive = shutil.make_archive(tmp_path / "photos", kind, unpacked / root, "raw" if root == "." else ".")
    periprep.crop(archive, tmp_path / "out")
    assert snapshot_directory(tmp_path / "out") == snapshot_directory(unpacked / "out")
    assert periprep.crop(archive, tmp_path / "out").cropped_now == 1  # the unreadable file is tried again
    assert periprep.crop(unpacked / "raw", tmp_path / "out").cropped_now == 1


def test_killed_run_resumes_and_a_changed_member_is_cropped_again(muct, tmp_path):
    members = {path.relative_to(muct).as_posix(): path.read_bytes() for path in sorted(muct.glob("*/*"))[:100]}
    archive, out = write_zip(tmp_path / "raw.zip", members), tmp_path / "out"
    kill_when(lambda: len([*out.glob("crops/*/*.png")]) > 90, "crop", archive, out)
    assert 0 < periprep.crop(archive, out).cropped_now < 100
    first, *_, last = members
    assert periprep.crop(write_zip(archive, members | {first: members[last]}), out).cropped_now == 1
    periprep.crop(archive, tmp_path / "fresh")
    assert snapshot_directory(out) == snapshot_directory(tmp_path / "fresh")


def test_member_names_never_write_outside_the_crops(image_path, tmp_path):
    names = [
        "ann/1.jpg",
        "../up.jpg",
        "ann/../../../up.jpg",
        "/bob/1.jpg",
        "cy\\1.jpg",
        "..\\up.jpg",
        "a/" * 2000 + "1.jpg",
    ]
    archive = write_zip(tmp_path / "raw.zip", dict.fromkeys(names, image_path.read_bytes()))
    result = periprep.crop(archive, out := tmp_path / "a" / "b" / "out")
    assert list(read_dataframe(out).source[::2]) == ["ann/1.jpg", "bob/1.jpg", "cy/1.jpg"]
    assert all(path.is_relative_to(out / "crops") for path in tmp_path.rglob("*.png"))
    assert "Skipped 4 archive members" in str(result)


def test_tar_links_are_followed_only_inside_the_archive(image_path, tmp_path):
    links = {"hard": (tarfile.LNKTYPE, "ann/1.jpg"), "soft": (tarfile.SYMTYPE, "1.jpg")}
    with tarfile.open(tmp_path / "raw.tar", "w") as archive:
        archive.add(image_path, "ann/1.jpg")
        for name, link in (links | {"outside": (tarfile.SYMTYPE, str(image_path))}).items():
            info = tarfile.TarInfo(f"ann/{name}.jpg")
            info.type, info.linkname = link
            archive.addfile(info, io.BytesIO())
    periprep.crop(tmp_path / "raw.tar", tmp_path / "out")
    assert list(read_dataframe(tmp_path / "out").status[::2]) == ["ok", "ok", "unreadable", "ok"]


def test_oversized_and_corrupt_members_are_rows(image_path, tmp_path, monkeypatch):
    monkeypatch.setattr(input_files, "MAX_FILE_BYTES", 2**20)
    members = {"ann/1.jpg": image_path.read_bytes(), "ann/2.jpg": bytes(2**21), "ann/3.jpg": image_path.read_bytes()}
    content = bytearray(write_zip(tmp_path / "raw.zip", members).read_bytes())
    content[5000] ^= 1
    periprep.crop(write_file(tmp_path / "raw.zip", bytes(content)), tmp_path / "out")
    assert list(read_dataframe(tmp_path / "out").status[::2]) == ["unreadable", "too_large", "ok"]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_truncated_archive_is_rejected(kind, unpacked, tmp_path):
    archive = tmp_path / shutil.make_archive(tmp_path / "photos", kind, unpacked / "raw")
    with pytest.raises(periprep.InputError, match="complete zip or tar archive"):
        periprep.crop(write_file(archive, archive.read_bytes()[:100_001]), tmp_path / "out")
