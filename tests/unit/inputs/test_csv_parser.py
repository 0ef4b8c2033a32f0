import gzip
import io
import random
import zipfile

import pyarrow as pa
import pytest
from csv_tables import DAMAGES, generate_damaged_file
from segmill.errors import InputError
from segmill.inputs.compression import iterate_members
from segmill.inputs.csv.tasks import open_csv_streams
from segmill.options.inputs import ReadOptions

VALID_ROWS = "id,x,note\n" + "".join(f"c{number},{number},gas\n" for number in range(300))
METADATA_FILES = {
    "wider than the data": ("Meter;Type;From;Unit\n001;Load;13/01/2025;W\nTime;Value\n", 3),
    "repeated names": ("sep=;\nVersion 3\n\nInverter;Inverter\nTime;Value\n", 5),
    "key and value": ("Meter;12345\nTime;Value\n", 2),
    "above a blank line": ("Name;Ann\nTown;Leeds\n\nTime;Value\n", 4),
}


def parse_file(content, name="t.csv", block_length=1 << 20, **option_values):
    """Return the header, and then the rows."""
    content = content.encode() if isinstance(content, str) else content
    streams = open_csv_streams(name, content, ReadOptions(**option_values))
    stream = next(streams)
    table = pa.concat_tables(block.table for block in stream.parse_blocks(None, block_length))
    return [stream.dialect.header, *(tuple(row.values()) for row in table.to_pylist())]


def build_archive(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_file_gives_the_clean_rows_or_a_refusal_at_any_block_length(damage):
    def parse_outcome(content, block_length):
        try:
            return parse_file(content, block_length=block_length)[1:]
        except InputError as error:
            return str(error)

    for seed in range(20):
        rng = random.Random(seed)
        file = generate_damaged_file(rng, damage, row_count=rng.choice([6, 300]))
        outcome = parse_outcome(file.content, 1 << 20)
        assert outcome == file.rows or (file.may_be_refused and ", line " in outcome)
        assert parse_outcome(file.content, 700) == outcome


@pytest.mark.parametrize(
    ("lines", "expected_problem"),
    [
        ('a,1,"urgent\nb,2,gas\n', "a quote that does not close"),
        ('a,1,"\nb,2,gas\nc,3,"\nd,4,gas\n', "until 2 lines below.*multiline=True"),
        ('a,1,"\nb,NA,"\n', "until 1 line below"),
        ('"a,1,gas\nb,2,gas"\n', "until 1 line below"),
        ('a,"1,"b,c"\n', "a quote that does not close"),
        ("a,1,gas,power\n", "more cells than the header's 3"),
        ("a,1", "2 of the header's 3 cells .* truncated"),
        ("a,1,g\0\0\0\n", "NUL"),
    ],
)
def test_invalid_row_is_refused_with_its_line_number(lines, expected_problem):
    with pytest.raises(InputError, match=f"t.csv, line 302: the row .*{expected_problem}"):
        parse_file(VALID_ROWS + lines, block_length=100)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (r'"5\" pipe"', '5" pipe'),
        (r'"say \"hi\", ok"', 'say "hi", ok'),
        (r'"5\""', '5"'),
        (r'"C:\"', "C:\\"),
        ('"say \\"hi\\"\nagain"', 'say "hi"\nagain'),
        ('5" pipe', '5" pipe'),
        ('"Big" Joe', '"Big" Joe'),
        (' "a,b" ', "a,b"),
        ('"Flat 2\r\nHigh Street, Leeds, UK"', "Flat 2\nHigh Street, Leeds, UK"),
        ('""', None),
    ],
)
def test_quoted_cell(cell, expected):
    rows = parse_file(f"{VALID_ROWS}a,1,{cell}\nb,2,gas")
    assert rows[301:] == [("a", "1", expected), ("b", "2", "gas")]


def test_multiline_accepts_a_cell_that_resembles_rows():
    rows = parse_file('id,x,note\na,1,"\nb,2,gas"\n', multiline=True)
    assert rows[1:] == [("a", "1", "b,2,gas")]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (",id,spend\n0,a,5\n", [("", "id", "spend"), ("0", "a", "5")]),
        (",spend\na,5\n", [("", "spend"), ("a", "5")]),
        ("sep=;\nid,key;x\na,b;5\n", [("id,key", "x"), ("a,b", "5")]),
        ('id,"net\namount"\na,5\n', [("id", "net\namount"), ("a", "5")]),
        ("Title\n\nid,x\na,5\nTitle\n\ufeffid,x\nb,6\n", [("id", "x"), ("a", "5"), ("b", "6")]),
        ("id,2024\na,NA\nb,6\n", [("id", "2024"), ("a", "NA"), ("b", "6")]),
        ("full name\nAnn Lee\n", [("full name",), ("Ann Lee",)]),
    ],
)
def test_header_is_detected(content, expected):
    assert parse_file(content) == expected


@pytest.mark.parametrize("case", METADATA_FILES)
def test_metadata_is_not_taken_as_the_header(case):
    head, header_row = METADATA_FILES[case]
    content = head + "2025-01-13 00:30;400\n" * 5
    with pytest.raises(InputError, match=f"metadata, pass header_row={header_row};"):
        parse_file(content)
    rows = parse_file(content, header_row=header_row)
    assert rows == [("Time", "Value"), *[("2025-01-13 00:30", "400")] * 5]


@pytest.mark.parametrize(
    ("content", "option_values", "expected_message"),
    [
        (" customer  amount\n 001   11.50\n", {}, "separated by spaces"),
        ("id,x\na,1\n", {"header_row": 9}, "Row 9 .* is empty"),
        ('id,"x\na,1\nb,2"\nc,3\n', {}, "line 1: a quote"),
        ("id,x\na,1\nb,2,c,3,d\ne,4,f,5\n", {}, "line 3: .* more cells"),
        ('id|x|y\na;b|1|"\nc;d|2|3\ne;f|4|"|5\n', {}, "may be bars or semicolons"),
        ("id,x\n".encode("utf-16-le"), {}, "`encoding`"),
        (("c," * 99_999 + "c\n") * 20, {}, "100,000 columns; the limit is 20,000"),
    ],
    ids=[
        "spaces",
        "header_row",
        "quote in the header",
        "extra cells",
        "separator",
        "utf-16",
        "columns",
    ],
)
def test_invalid_head_is_refused(content, option_values, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_file(content, **option_values)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.zip"])
def test_compressed_file_is_read_unless_truncated(name):
    is_archive = name == "t.zip"
    content = VALID_ROWS.encode()
    content = build_archive({"t.csv": content}) if is_archive else gzip.compress(content)
    assert len(parse_file(content, name)) == 301
    for removed_bytes in (1, 8, 500):
        with pytest.raises(InputError, match=f"Cannot read {name}"):
            parse_file(content[:-removed_bytes], name)


def test_archive_members_exclude_metadata_and_are_limited_in_size():
    archive = build_archive(
        {"b.csv": "bb", "2025/a.csv.gz": gzip.compress(b"a"), "__MACOSX/._b.csv": "x"}
    )
    assert list(iterate_members("t.zip", archive)) == [
        ("t.zip/2025/a.csv.gz", b"a"),
        ("t.zip/b.csv", b"bb"),
    ]
    with pytest.raises(InputError, match="unpacks to 23 bytes; the limit is 22"):
        list(iterate_members("t.zip", archive, 22))
