"""Generates CSV files with known rows, and damages them."""

import csv
import io
from typing import NamedTuple

HEADER = ["customer", "date", "note", "amount"]
NOTES = ["gas", "a,b", 'say "hi"', "x;y", "北京", None]
DAMAGES = [
    *("sorting", "blank lines", "line breaks", "unclosed quote"),
    *("stray quotes", "truncation", "extra cell"),
]


class DamagedFile(NamedTuple):
    """`rows` is the only valid result, other than a refusal if `may_be_refused`."""

    content: bytes
    rows: list[tuple[str | None, ...]]
    may_be_refused: bool


def generate_damaged_file(rng, damage, row_count):
    separator, terminator = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    order = rng.sample(range(len(HEADER)), len(HEADER))
    notes = rng.choice([NOTES, ["gas", "power", None]])
    if damage == "line breaks":
        notes = [*notes, "two\nlines", "Flat 2\n\n12 High St, London\nUK"]

    def format_line(cells):
        stream = io.StringIO()
        csv.writer(stream, delimiter=separator, lineterminator="\n").writerow(cells)
        return stream.getvalue()[:-1]

    def generate_row(number):
        cells = [f"c{number}", f"2025-01-{rng.randint(10, 28)}", rng.choice(notes)]
        cells.append(f"{rng.uniform(-99, 99):.2f}")
        return tuple(cells[index] for index in order)

    rows = [generate_row(number) for number in range(row_count)]
    if damage == "sorting":
        rows.sort(key=lambda row: row[0] or "")
    lines = [format_line(row) for row in rows]
    first, second = sorted(rng.sample(range(row_count), 2))
    column = rng.randrange(len(HEADER))

    def replace_cell(index, text):
        cells = list(rows[index])
        cells[column] = "PLACEHOLDER"
        lines[index] = format_line(cells).replace("PLACEHOLDER", text)

    match damage:
        case "blank lines":
            for _ in range(5):
                lines.insert(rng.randint(0, len(lines)), rng.choice(["", " ", separator * 3]))
        case "unclosed quote":
            replace_cell(second, '"urgent')
        case "stray quotes":
            replace_cell(first, rng.choice(['"', '"urgent']))
            replace_cell(second, rng.choice(['"', 'pipe 5"']))
        case "extra cell":
            lines[second] += f"{separator}x" * rng.randint(1, 5)
        case "truncation":
            # A cut within the last cell leaves a valid file.
            last_separator = len(format_line([*rows[second][:-1], ""])) - 1
            lines[second:] = [lines[second][: rng.randint(1, last_separator)]]
    text = terminator.join([format_line(HEADER[index] for index in order), *lines])
    if damage == "truncation" and not lines[-1].strip(separator):
        return generate_damaged_file(rng, damage, row_count)
    text += terminator * (damage != "truncation")
    return DamagedFile(text.encode(), rows, may_be_refused=damage not in DAMAGES[:3])
