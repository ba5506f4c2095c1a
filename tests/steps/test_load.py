import gzip
import io

import pandas as pd
import pytest

from uplift import UpliftError
from uplift_db.files.parse import read_file
from uplift_db.files.spelling import Spelling
from uplift_db.files.table import write_table

CLEAN = """id,big,region,spend,joined,member
007,12345678901234567890123,NA,1234.5,2024-03-25,true
008,2,東京,0.25,2024-01-02,false
009,3,"a, ""b""
c",,2023-12-31,
"""
GERMAN = (
    CLEAN.replace(",", ";").replace("a;", "a,").replace("1234.5", "1.234,5").replace("0.25", "0,25")
)


def dated(*dates):
    text = CLEAN
    for old, new in zip(("2024-03-25", "2024-01-02", "2023-12-31"), dates, strict=True):
        text = text.replace(old, new)
    return text


@pytest.fixture
def load(shop, tmp_path):
    def run(
        content,
        name="f.csv",
        table="t",
        mode="replace",
        encoding="utf-8",
        add_id=None,
        repeats="refuse",
        **spelling,
    ):
        (path := tmp_path / name).write_bytes(
            content.encode(encoding) if isinstance(content, str) else content
        )
        with read_file(path, tmp_path, encoding, Spelling(**spelling)) as rows:
            write_table(shop.database.source, table, rows, mode, add_id, repeats)
        return shop.sql(f"SELECT * FROM {table}")

    return run


def test_ids_keep_their_digits_and_na_is_a_region(load):
    first = load(CLEAN).iloc[0].tolist()
    assert first == [
        "007",
        "12345678901234567890123",
        "NA",
        1234.5,
        pd.Timestamp("2024-03-25").date(),
        True,
    ]


@pytest.mark.parametrize(
    "saved",
    [
        {"content": GERMAN},
        {"content": CLEAN.replace(",", "\t").replace("a\t", "a,")},
        {"content": "\ufeff" + CLEAN.replace("\n", "\r\n")},
        {"content": "Customer export, March\n\n" + CLEAN},
        {"content": "Export;;;;;\n;;;;;\n" + GERMAN + ";;;;;\n\n"},
        {"content": "sep=;\n" + GERMAN},
        {"content": CLEAN.replace("\n008", "\n\n,,,,,\n008").replace("true", " TRUE ")},
        {"content": CLEAN.replace("1234.5", '"1,234.50"').replace('",,', '",N/A,')},
        {"content": dated("25/03/2024", "02/01/2024", "31/12/2023")},
        {"content": dated("3/25/24", "1/2/24", "12/31/23")},
        {"content": dated("25.03.2024", "02.01.2024", "31.12.2023")},
        {"content": dated("25 Mar 2024", "2 Jan 2024", "31 Dec 2023")},
        {"content": dated("2024年3月25日", "2024/1/2", "2023/12/31"), "encoding": "cp932"},
        {"content": CLEAN.replace("0.25", "０．２５")},
        {"content": gzip.compress(CLEAN.encode()), "name": "f.csv.gz"},
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_files_table(load, saved):
    assert load(**saved, table="saved").equals(load(CLEAN))


def test_parquet_keeps_its_types(load):
    frame = load(CLEAN).assign(
        at=pd.Timestamp("2024-01-01 09:00", tz="Asia/Tokyo"), kind=pd.Categorical(["a", "", None])
    )
    found = load(frame.to_parquet(), "f.parquet")
    assert found.iloc[:, :6].equals(frame.iloc[:, :6])
    assert (found["at"] == frame["at"]).all()
    assert found.kind.tolist()[:2] == ["a", ""]


@pytest.mark.parametrize(
    ("content", "message", "answer", "value"),
    [
        ("a,b\n1,01/02/2024\n", "--dates", {"dates": "dmy"}, "2024-02-01"),
        ("a,b\n1,kg\n" + "1,2\n" * 5, "--text 'b'", {"text": ("b",)}, "kg"),
        ("a;b\n1;1.234\n", "--decimal", {"decimal": ","}, "1234"),
    ],
)
def test_an_ambiguous_file_is_refused_until_it_is_told(load, content, message, answer, value):
    with pytest.raises(UpliftError, match=message):
        load(content)
    assert str(load(content, **answer).b[0]) == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp932"), "--encoding"),
        ("", "needs a header"),
        ("a,b\n", "needs a header"),
        (CLEAN + "Total,,,1234.75,,\n", "is a total"),
        ("id;n\n" + "m1;2,5\n" * 8 + "Gesamt;20\n", "is a total"),
        ("id,n\n" + "1,2\n" * 8 + ",16\n", "is a total"),
        ("M-17\nM-203\nM-9\n", "no header: it starts with 'M-17'"),
        ("a@example.org\nb@example.org\n", "seems to have no header"),
        ("a,b\n1,$10\n2,€10\n", "mixes the units"),
        ("a,A\n1,2\n", "more than one column"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n1,1\n", "no header, but holds '5'"),
    ],
)
def test_a_bad_file_names_its_fault_and_leaves_the_table(load, shop, content, message):
    load(CLEAN)
    with pytest.raises(UpliftError, match=message):
        load(content)
    assert shop.one("SELECT count(*) FROM t") == 3


def test_a_table_is_overwritten_only_when_told_and_keeps_its_views(load, shop):
    load("a\nx\ny\n", add_id="id")
    shop.sql("CREATE VIEW v AS SELECT * FROM t")
    with pytest.raises(UpliftError, match="--replace"):
        load("a\nz\n", mode="create")
    assert load("a\nz\n", mode="append", add_id="id").id.tolist() == [1, 2, 3]
    load("a\nq\n", add_id="id")
    assert shop.one("SELECT a FROM v") == "q"


def test_a_list_of_ids_skips_its_title_and_refuses_more_that_lost_their_zeros(load):
    assert load("配信停止\n\n会員ID\n001\n002\n").to_dict("list") == {"会員ID": ["001", "002"]}
    with pytest.raises(UpliftError, match="leading zeros"):
        load("会員ID\n3\n", mode="append")


def test_money_and_percentages_are_numbers(load):
    assert load("a;b;c\n$1,200.50;12,5%;300円\n-$3;50 %;0円\n").to_numpy().tolist() == [
        [1200.5, 0.125, 300],
        [-3, 0.5, 0],
    ]


def test_excel_and_json_lines_give_the_clean_files_table(load):
    clean = load(CLEAN)
    clean.to_excel(book := io.BytesIO(), index=False, startrow=2)
    assert load(book.getvalue(), "f.xlsx", "book").equals(clean)
    lines = clean.astype({"joined": str}).to_json(orient="records", lines=True)
    assert load(lines, "f.jsonl", "lines").equals(clean)
    with pytest.raises(UpliftError, match=r"is a \.pdf file"):
        load(b"%PDF", "f.pdf")


def test_rows_that_are_loaded_again_are_refused_or_skipped(load):
    first = "id,total\n" + "".join(f"{n},{n}.5\n" for n in range(9))
    load(first)
    with pytest.raises(UpliftError, match="9 of the file's 10 rows are already"):
        load(first + "9,1.5\n", mode="append")
    assert len(load(first + "9,1.5\n", mode="append", repeats="skip")) == 10


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("id,n\n1.10,1\n1.1,2\n", [["1.10", 1], ["1.1", 2]]),
        ("id,n\n1,1\n-,-\n2,2\n", [[1, 1], [2, 2]]),
        ("Orders,March 2024\nid,n\n1,1\n2,2\n", [[1, 1], [2, 2]]),
    ],
)
def test_ids_rules_and_titles_are_not_misread(load, content, rows):
    assert load(content).to_dict("split") == {"index": [0, 1], "columns": ["id", "n"], "data": rows}
