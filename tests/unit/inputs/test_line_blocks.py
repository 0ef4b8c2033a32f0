from itertools import pairwise

import pytest
from segmill.errors import InputError
from segmill.inputs.csv import line_blocks
from segmill.inputs.csv.dialect import detect_csv_dialect
from segmill.inputs.csv.parser import BlockParser
from segmill.inputs.files import InputFile

LINES = ["id,名", "a, 1", "", '"b,c",二\u3000', " , ", "id,名", ",3", "d,"]


def read_ranges(path, bounds):
    file = InputFile(str(path), bounds[-1])
    ranges = [line_blocks._ByteRange(file, path, *pair) for pair in pairwise(bounds)]
    return list(line_blocks._read_ranges(ranges))


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
@pytest.mark.parametrize("terminator", ["\n", "\r\n", "\r"])
def test_rows_do_not_depend_on_the_byte_ranges(tmp_path, monkeypatch, terminator, encoding):
    monkeypatch.setattr(line_blocks, "_SEARCH_BYTES", 3)
    size = (path := tmp_path / "t.csv").write_bytes(terminator.join(LINES).encode(encoding))
    dialect = detect_csv_dialect(["id,名\n", "a,1\n"], "t.csv", None)
    parser = BlockParser(dialect, "t.csv", encoding)
    for range_bytes in range(1, size + 1):
        blocks = read_ranges(path, [*range(0, size, range_bytes), size])
        tables = [parser.parse_content(block.content, [1]).table for block in blocks]
        assert [cell for table in tables for cell in table[0].to_pylist()] == ["1", "二", "3", None]


def test_file_of_another_size_is_refused(tmp_path):
    size = (path := tmp_path / "t.csv").write_bytes(b"id\na\n")
    with pytest.raises(InputError, match="t.csv changed while"):
        read_ranges(path, [0, size - 2])
