"""Label tables as spreadsheets and people save them."""

import io
import zipfile
from datetime import date

import pandas as pd
import pytest

import periprep
from tests.sources.test_labeling import load_labels
from tests.support import write_file

SOURCES = ["x/a.jpg", "y/b é.jpg"]
CANONICAL_CSV = "file,user,session\nx/a.jpg,007,2024-01-28\ny/b é.jpg,Zoë Na,2024-11-03\n"


def build_workbook(merged_range="A1:C1"):
    """A title, a header and two rows, with the sessions as day counts in Excel's built-in date format."""
    rows = [["Visits"], ["file", "user", "session"], ["x/a.jpg", "007", 45319], ["y/b é.jpg", "Zoë Na", 45599]]
    text_cell, date_cell = '<c t="inlineStr"><is><t>{}</t></is></c>', '<c s="1"><v>{}</v></c>'
    cells = ["".join((text_cell if isinstance(v, str) else date_cell).format(v) for v in row) for row in rows]
    relationship = '<Relationships><Relationship Id="r1" Type="{}" Target="{}"/></Relationships>'
    schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    parts = {
        "_rels/.rels": relationship.format(f"{schema}/officeDocument", "xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": relationship.format(f"{schema}/worksheet", "worksheets/sheet1.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="{schema}"><sheets><sheet name="A" r:id="r1"/></sheets></workbook>',
        "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>',
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData><row>{'</row><row>'.join(cells)}</row></sheetData>"
        f'<mergeCells><mergeCell ref="{merged_range}"/></mergeCells></worksheet>',
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


def replace_text(*pairs):
    text = CANONICAL_CSV
    for old, new in pairs:
        text = text.replace(old, new)
    return text.encode()


TABLE_FILES = {
    "clean": CANONICAL_CSV.encode(),
    "semicolons and a byte-order mark": CANONICAL_CSV.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": CANONICAL_CSV.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CANONICAL_CSV.encode("cp1252"),
    "case and spaces": replace_text(("file,user", "File Name , USER_ID"), ("x/a.jpg,007", "X/A.JPG, 007\u200b ")),
    "no-break space": replace_text((" Na", "\xa0Na")),
    "backslashes and absolute paths": replace_text(("x/", "C:\\raw\\x\\"), ("y/", ".\\y\\")),
    "another root": replace_text(("x/", "/mnt/data/x/"), ("y/", "/mnt/data/y/")),
    "title, empty and repeated rows": f"Images, 2026\n\n{CANONICAL_CSV},,\n\nx/a.jpg,007,2024-01-28\n".encode(),
    "bare names without extensions": replace_text(("x/", ""), ("y/", ""), (".jpg", "")),
    "filename, label and Session No": replace_text(("file,user,session", "filename,label,Session No.")),
    "a source column that is not the file": replace_text(("file", "source,image"), ("x/", "web,x/"), ("y/", "web,y/")),
    "a multiline note": replace_text(("session", "session,note"), ("-28", '-28,"first\nsecond"')),
    "day-first dates": replace_text(("2024-01-28", "28/01/2024"), ("2024-11-03", "03/11/2024")),
    "month-first dates": replace_text(("2024-01-28", "1/28/24"), ("2024-11-03", "11/3/24")),
    "workbook": build_workbook(),
    "Parquet": pd.DataFrame(
        {"file": SOURCES, "user": ["007", "Zoë Na"], "session": [date(2024, 1, 28), date(2024, 11, 3)]}
    ).to_parquet(),
}


def load_table_labels(directory, sources, content):
    return load_labels(directory, sources, labels=write_file(directory / "labels", content))


@pytest.mark.parametrize("variant", TABLE_FILES)
def test_label_table_variants_yield_equal_labels(variant, tmp_path):
    labels, _ = load_table_labels(tmp_path, SOURCES, TABLE_FILES[variant])
    assert labels == [("007", "2024-01-28", None, None), ("Zoë Na", "2024-11-03", None, None)]


@pytest.mark.parametrize(
    ("subject", "encoding"),
    [
        *(("廊料充拒廊料充拒廊料", encoding) for encoding in ("utf-8", "utf-16", "utf-16-le", "utf-16-be")),
        *(
            (subject, encoding)
            for subject in ("é", "Åsa Öß", "O\u2019Neil", "Šárka")
            for encoding in ("utf-8", "cp1252")
        ),
    ],
)
def test_encoding_of_short_table_is_detected(subject, encoding, tmp_path):
    for padding in ("", "\n"):  # an even length is also valid UTF-16
        table = f"file,user\n1.jpg,{subject}{padding}".encode(encoding)
        assert load_table_labels(tmp_path, ["1.jpg"], table)[0][0][0] == subject


def test_merged_cell_labels_every_row(tmp_path):
    labels, _ = load_table_labels(tmp_path, SOURCES, build_workbook("B3:B4"))
    assert [label[0] for label in labels] == ["007", "007"]


def test_missing_values_and_floats_in_table_are_normalized(tmp_path):
    table = b"file,user,session\n1.jpg,NA,S1\n2.jpg,2,s1\n3.jpg,2.0,#N/A\n"
    labels, notes = load_table_labels(tmp_path, ["1.jpg", "2.jpg", "3.jpg"], table)
    assert [label[:2] for label in labels] == [(None, "S1"), ("2", "S1"), ("2", None)]
    assert "no subject for 1 image: 1.jpg" in notes


@pytest.mark.parametrize("rows", ["bob/1.jpg,7\n2.jpg,8", "bob/1.jpg,7\nraw/2.jpg,8", "bob/1.jpg,bob\n/raw/2.jpg,8"])
def test_row_in_another_directory_is_unmatched(rows, tmp_path):
    labels, notes = load_table_labels(tmp_path, ["1.jpg", "2.jpg"], f"file,user\n{rows}".encode())
    assert [label[0] for label in labels] == [None, "8"]
    assert "1 missing file: bob/1.jpg" in notes


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (b"file,user\nx/a.jpg,1\n\nx/a.jpg,2", "rows 2 and 4 conflict for x/a.jpg"),
        (b"file,user\na.jpg,1", "matches x/a.jpg, y/a.jpg"),
        (b"file,user\nx/a.jpg,Lee, Ann", "more cells"),
        (b"file,user\nx/a.jpg,Ann\ny/a.jpg,ann", "'Ann' and 'ann'"),
        (b"file,user\nx/a.jpg,001\ny/a.jpg,1", "'001' and '1'"),
        (b"file,user,side\nx/a.jpg,1,up", "got 'up'"),
        (b"file,user,session\nx/a.jpg,1,01/02/2024\ny/a.jpg,1,02/01/2024", "is ambiguous"),
        (b'file,user\nx/a.jpg,"ann\ny/a.jpg,bob\n', "line 2 opens a quote"),
        (b'file,user\nx/a.jpg,"ann\ny/a.jpg,"bob\n', "line 2 opens a quote"),
        (b'file,user,session\nx/a.jpg,ann,1\ny/a.jpg,"bob,1', "line 3 opens a quote"),
        (b"file,label,name\nx/a.jpg,1,ann", "both 'label' and 'name'"),
        (b"Datei;Wer\nx/a.jpg;1", "found 'Datei, Wer'"),
        (b"", "no header"),
        (b"PK\3\4", "as a workbook"),
    ],
)
def test_ambiguous_label_table_is_rejected(table, message, tmp_path):
    with pytest.raises(periprep.InputError, match=message):
        load_table_labels(tmp_path, ["x/a.jpg", "y/a.jpg"], table)


def test_other_columns_reach_crop_table(image_path, tmp_path):
    write_file(tmp_path / "raw" / "a.jpg", image_path)
    for name in ("b.jpg", "unlisted.jpg"):
        write_file(tmp_path / "raw" / name, b"")
    rows = [",file,user,Mask,Split,age,age,rater", "0,a.jpg,x,None,dev,30.0,1,p", "1,b.jpg,y,,dev,4,2,p"]
    write_file(tmp_path / "labels.csv", "\n".join([*rows, "2,b.jpg,y,,dev,4,2,q"]).encode())
    periprep.crop(tmp_path / "raw", tmp_path / "out", labels=tmp_path / "labels.csv")
    table = pd.read_parquet(tmp_path / "out" / "crops.parquet").drop_duplicates("source")
    assert table[["Mask", "label_Split", "age", "label_age", "rater"]].fillna("-").to_numpy().tolist() == [
        ["None", "dev", "30", "1", "p"],
        ["-", "dev", "4", "2", "-"],
        ["-"] * 5,
    ]
