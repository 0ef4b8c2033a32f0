import csv
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
import segmill
import yaml
from helpers import collect_labels, create_frame
from openpyxl import load_workbook
from segmill.messages.formatting import format_percent, format_value

FEATURES = ["yearly_kwh", "night_share", "days_to_pay", "use_growth", "region"]
SPECIAL_TEXTS = ["<script>alert(1)</script>", "=1+1", "it's `x`", 'a"b\\', "$x^{2$ {0}"]
K = 5
MIN_GROUP_SIZE = 10


@pytest.fixture(scope="module")
def result(spark, power_customers, tmp_path_factory):
    playbook_path = tmp_path_factory.mktemp("playbook") / "plays.yaml"
    play = {"when": [{"column": "night*", "mean_above": 0.4}], "action": "Call at night"}
    playbook_path.write_text(yaml.dump({"plays": [play]}))
    return segmill.segment(
        create_frame(spark, power_customers),
        id="customer",
        features=FEATURES,
        k=K,
        playbook=str(playbook_path),
        names={2: "Mine"},
        typical=2,
    )


@pytest.fixture(scope="module")
def segments(result):
    assert [segment["segment"] for segment in result.run.segments] == [1, 2, 3, 4, 5]
    return result.run.segments


@pytest.fixture(scope="module")
def members(power_customers, result):
    """Each segment's input rows, by segment number."""
    labels = power_customers.customer.map(collect_labels(result))
    return {number: power_customers[labels == number] for number in range(1, K + 1)}


@pytest.fixture(scope="module")
def page(result):
    return result.html()


def parse_table_rows(page, table_id):
    table = re.search(rf'<table[^>]*id="{table_id}".*?</table>', page, re.DOTALL)[0]
    return [
        [unescape(re.sub("<.*?>", "", cell)) for cell in re.findall(r"<t[hd].*?</t[hd]>", row)]
        for row in table.split("<tr>")[2:]
    ]


def compute_category_shares(cells):
    counts = cells.fillna("(blank)").value_counts()
    return (counts[counts >= MIN_GROUP_SIZE] / len(cells)).to_dict()


def compute_heatmap_cell(title, rows):
    if title.startswith("region: "):
        shares = compute_category_shares(rows.region)
        is_complete = sum(shares.values()) == pytest.approx(1)
        return format_percent(
            shares.get(title.removeprefix("region: "), 0 if is_complete else None)
        )
    statistic, name = title.removesuffix(" *").split(" ", 1)
    cells = rows[name.replace(" ", "_")]
    format_cell = format_percent if "share" in name else format_value
    return format_cell(cells.agg(statistic) if cells.count() >= MIN_GROUP_SIZE else None)


def test_profiles_match_the_assignments(power_customers, segments, members):
    for segment in segments:
        rows = members[segment["segment"]]
        entries = {entry["column"]: entry for entry in segment["profile"]}
        assert set(entries) == set(power_customers.columns[1:])
        assert entries.pop("region")["shares"] == pytest.approx(
            compute_category_shares(rows.region)
        )
        expected_index = 100 * rows.yearly_kwh.mean() / power_customers.yearly_kwh.mean()
        assert entries["yearly_kwh"]["index"] == pytest.approx(expected_index)
        for name, entry in entries.items():
            cells = rows[name]
            expected = [cells.mean(), cells.median(), cells.std(ddof=0), cells.isna().sum()]
            actual = [entry[key] for key in ("mean", "median", "deviation", "missing")]
            assert actual == pytest.approx(expected), name


def test_the_reports_tables_match_the_assignments(power_customers, page, members):
    assert [row[1:3] for row in parse_table_rows(page, "sizes")] == [
        [f"{len(rows):,}", format_percent(len(rows) / len(power_customers))]
        for rows in members.values()
    ]
    heatmap = {title: cells for title, *cells in parse_table_rows(page, "profile")}
    assert "median yearly kwh" in heatmap
    assert sum(title.startswith("region: ") for title in heatmap) == 3
    for title, cells in heatmap.items():
        groups = [*members.values(), power_customers]
        assert cells == [compute_heatmap_cell(title, rows) for rows in groups], title


def test_rules_have_the_stated_precision_and_recall(spark, power_customers, segments, members):
    frame = create_frame(spark, power_customers)
    for segment in segments:
        matched_ids = {row.customer for row in frame.where(segment["rule"]).collect()}
        true_positive_count = len(matched_ids & set(members[segment["segment"]].customer))
        assert true_positive_count > 0
        assert segment["rule_precision"] == true_positive_count / len(matched_ids)
        assert segment["rule_recall"] == true_positive_count / segment["size"]


def test_names_are_distinct_and_can_be_set(segments, page):
    assert len({segment["name"] for segment in segments}) == K
    assert segments[1]["name"] == "Mine" and "2. Mine" in page


def test_the_playbook_sets_actions_by_profile(segments, members, page):
    expected = [
        "Call at night" if rows.night_share.mean() > 0.4 else None for rows in members.values()
    ]
    assert set(expected) == {"Call at night", None}
    assert [segment["action"] for segment in segments] == expected
    assert page.count("</b> Call at night") == expected.count("Call at night")


def test_typical_lists_members_near_the_median(segments, members, page):
    for segment in segments:
        night_shares = members[segment["segment"]].set_index("customer").night_share
        assert len(set(segment["typical"])) == 2
        assert night_shares[segment["typical"]].between(*night_shares.quantile([0.1, 0.9])).all()
        assert ", ".join(segment["typical"]) in page


def test_the_report_identifies_no_customer_by_default(spark, power_customers):
    table = power_customers[["customer", "night_share", "days_to_pay", "region"]].copy()
    table.loc[:2, ["days_to_pay", "region"]] = 987_654, "Hermitage"
    result = segmill.segment(create_frame(spark, table), id="customer", k=3, scale="standard")
    assert result.segments["size"].min() == 3
    text = re.sub(r"<svg.*?</svg>", "", result.html(), flags=re.DOTALL)
    assert "under 10 customers, not described" in text
    assert not re.search(r"Hermitage|987,?654|\b000\d{4}\b", text)


def test_special_characters_are_escaped_in_html_sql_and_exports(spark, tmp_path):
    labels = np.arange(500) % 5
    table = pd.DataFrame(
        {
            "id": [f"={number}" for number in range(500)],
            SPECIAL_TEXTS[0]: np.take(SPECIAL_TEXTS, labels),
            "a`b'c.d": labels * 10.0,
        }
    )
    frame = create_frame(spark, table)
    result = segmill.segment(frame, id="id", k=5, names={1: "=cmd()"})
    page = result.html()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert [frame.where(rule).count() for rule in result.segments.rule] == [100] * 5
    result.export(tmp_path / "list.csv")
    result.export(tmp_path / "list.xlsx")
    rows = list(csv.reader((tmp_path / "list.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 501 and not any(cell.startswith("=") for row in rows for cell in row)
    cells = [cell for row in load_workbook(tmp_path / "list.xlsx").active for cell in row]
    assert "=cmd()" in {cell.value for cell in cells}
    assert "f" not in {cell.data_type for cell in cells}


def test_labels_replace_column_names_except_in_sql(spark, power_customers):
    frame = create_frame(spark, power_customers[["customer", "yearly_kwh"]])
    result = segmill.segment(frame, id="customer", k=2, labels={"yearly_kwh": "annual use"})
    assert set(result.segments.name) == {"High annual use", "Low annual use"}
    for segment in result.run.segments:
        assert segment["rule_text"].startswith("annual use") and "`yearly_kwh`" in segment["rule"]
    assert "median annual use" in result.html()


def test_language_applies_to_names_and_is_the_reports_default(spark, power_customers):
    table = power_customers[["customer", "yearly_kwh"]].rename(columns={"yearly_kwh": "年用电量"})
    result = segmill.segment(create_frame(spark, table), id="customer", k=2, language="zh")
    assert set(result.segments.name) == {"年用电量高", "年用电量低"}
    page = result.html()
    assert 'lang="zh"' in page and "数据质量" in page
    assert "Data quality" in result.html("en")
