"""Recomputes every claim in names, cards and findings, over reruns that change everything."""

import re
from html import unescape

import numpy as np
import pandas as pd
import segmill
from helpers import collect_labels
from segmill.messages.formatting import format_percent, format_value

NEIGHBOR_PATTERN = r"segment is “(.+?)”\. They differ most in “(.+?)”: (\S+) here, and (.+?) there"
NUMBERS = ["spend", "visits", "night_share"]


def generate_customers(seed, row_count=900):
    rng = np.random.default_rng(seed)
    plan = rng.choice(["basic", "plus", "max"], row_count)
    return pd.DataFrame(
        {
            "id": np.arange(row_count),
            "spend": rng.lognormal(5, 0.6, row_count) * np.where(plan == "max", 2, 1),
            "visits": rng.normal(20, 5, row_count),
            "night_share": rng.beta(2, 5, row_count),
            "senior": (rng.random(row_count) < 0.3).astype(int),
            "plan": plan,
            "bundle": np.char.add(plan, "-bundle"),
        }
    )


def format_statistic(heading, rows):
    """Return the value of a heading such as "median spend" or "plan: max"."""
    if match := re.fullmatch(r"(\w+): (.+)", heading):
        name, category = match.groups()
        return format_percent((rows[name] == {"yes": 1, "no": 0}.get(category, category)).mean())
    statistic, name = heading.split(" ", 1)
    value = rows[name.replace(" ", "_")].agg(statistic)
    return format_percent(value) if "share" in name else format_value(value)


def assert_contrast_is_true(text, rows, customers):
    match = re.fullmatch(r"(.+?) is (?:(\S+) for )?(\S+), against (\S+) overall", text)
    heading = f"{match[1]}: {match[2]}" if match[2] else match[1]
    assert match[3] != match[4]
    assert [match[3], match[4]] == [format_statistic(heading, r) for r in (rows, customers)], text


def assert_trait_is_true(trait, rows, customers, groups):
    if match := re.fullmatch(r"(high|low)(est)? (.+)", trait):
        name, sign = match[3].replace(" ", "_"), 1 if match[1] == "high" else -1
        others = [group for group in groups if group is not rows] if match[2] else []
        for other in (customers, *others):
            assert sign * (rows[name].mean() - other[name].mean()) > 0, trait
            assert sign * (rows[name].median() - other[name].median()) > 0, trait
    elif match := re.fullmatch(r"(.+) around (\S+)", trait):
        assert format_statistic(f"median {match[1]}", rows) == match[2]
    else:
        assert float(format_statistic(trait, rows).rstrip("%")) >= 66, trait


def assert_claims_are_true(result, customers, user_names):
    labels, page = customers["id"].map(collect_labels(result)), unescape(result.html())
    names = result.segments.set_index("segment")["name"].drop(0, errors="ignore")
    members = {name: customers[labels == number] for number, name in names.items()}
    assert len(members) == len(names) and user_names.items() <= names.to_dict().items()
    for name in set(members) - set(user_names.values()):
        for trait in (name[0].lower() + name[1:]).split(", "):
            assert_trait_is_true(trait, members[name], customers, list(members.values()))

    cards = re.findall(
        r'<section class="card".*?<h3>[1-9]\d*\. (.*?)</h3>(.*?)</section>', page, re.S
    )
    assert len(cards) == len(members) and sum("<li>" in card for _, card in cards) >= 2
    for name, card in cards:
        facts = re.findall("<li>(.*?)</li>", card)
        assert not {"plan", "bundle"} <= {fact.split()[0] for fact in facts}
        for fact in facts:
            assert_contrast_is_true(fact, members[name], customers)
        neighbor, heading, own, other = re.search(NEIGHBOR_PATTERN, card).groups()
        assert own == format_statistic(heading, members[name])
        expected_other = format_statistic(heading, members[neighbor])
        if other.startswith("at most "):
            assert float(expected_other.strip("<%")) <= float(other[8:].strip("<%"))
        else:
            assert other == expected_other

    findings = page[page.index('class="findings"') : page.index("</ul>")]
    largest, share = re.search(r"largest is “(.+?)”, with (\S+) of", findings).groups()
    assert len(members[largest]) == max(map(len, members.values()))
    assert share == format_percent(len(members[largest]) / len(customers))
    contrasts = re.findall(r"<li>“(.+?)” [^“]*?\. Its (.+?)\.</li>", findings)
    assert contrasts
    for name, contrast in contrasts:
        assert_contrast_is_true(contrast, members[name], customers)
    return findings


def test_every_claim_is_true_of_its_run(spark):
    steps = [
        (0, {"features": "spend", "k": 3, "names": {1: "Gold"}}),
        (0, {"features": "spend"}),
        (0, {"features": "visits"}),
        (0, {"features": NUMBERS, "k": 5}),
        (1, {"method": "fuzzy"}),
        (2, {"features": ["plan", "bundle", "senior"], "k": 6, "method": "som"}),
    ]
    previous, findings, user_names = None, [], {1: "Gold"}
    for day, (seed, options) in enumerate(steps, start=1):
        customers = generate_customers(seed)
        previous = segmill.segment(
            customers, id="id", as_of=f"2026-01-{day:02}", previous=previous, **options
        )
        if any("continues the one that you named" in note for note in previous.summary["notes"]):
            assert 1 not in previous.segments["segment"].tolist()
            user_names = {}
        findings.append(assert_claims_are_true(previous, customers, user_names))
    assert ["that you named “Gold”" in text for text in findings[:3]] == [False, False, True]


def test_a_name_of_the_user_persists_until_it_is_removed_and_a_change_is_reported(spark):
    customers = generate_customers(0, 200)
    first = segmill.value(customers, id="id", higher="spend", as_of="2026-01-01", names="1=Gold")
    options = {"id": "id", "as_of": "2026-02-01", "previous": first}
    changed = segmill.value(customers, higher="visits", **options)
    assert changed.segments["name"][0] == "Gold"
    assert "“Gold” has changed in nature" in changed.html()
    unnamed = segmill.value(customers, higher="spend", names="1=", **options)
    assert unnamed.segments["name"][0] == "Top value" and "Gold” has" not in unnamed.html()
