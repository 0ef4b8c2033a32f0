"""Decides each segment's name: the user's, last run's if it is still true, or a new one."""

from collections.abc import Sequence

from segmill.errors import InputError, format_option
from segmill.jobs.common.model import Model
from segmill.jobs.common.output import JobOutput
from segmill.jobs.common.previous_run import PreviousRun
from segmill.jobs.common.segment_rows import SegmentProfiles
from segmill.messages.catalog import MessageCatalog
from segmill.options.jobs.common import SegmentationOptions
from segmill.profiling.names import capitalize_name, name_segments
from segmill.profiling.traits import TraitFinder
from segmill.storage.format_v1.common import Note
from segmill.storage.format_v1.tables import ProfileEntry

_DEFINING_FEATURE_COUNT = 2  # as many as a generated name states
_MIN_DEFINING_EFFECT = 0.4
_MIN_RETAINED_EFFECT = 0.5  # of a defining feature's earlier effect size
_MIN_OVERLAP = 0.5
_NAMED_TIER_COUNTS = range(2, 6)  # the message catalog has a name for each of these tiers


def build_tier_titles(k: int, messages: MessageCatalog) -> dict[int, str]:
    """Return the title of each of `k` value tiers, by number."""
    return {
        n: messages.format(f"tier {n} of {k}" if k in _NAMED_TIER_COUNTS else "tier", number=n)
        for n in range(1, k + 1)
    }


def resolve_user_names(
    output: JobOutput, options: SegmentationOptions, previous: PreviousRun | None
) -> dict[int, str]:
    """Return the names that the user gave in this run or an earlier one. A blank removes one."""
    numbers = output.model.nameable_numbers
    names = {**(previous.user_names if previous else {}), **options.names}
    return {number: name for number, name in names.items() if name and number in numbers}


def check_named_segments(output: JobOutput, options: SegmentationOptions) -> None:
    """Raise `InputError` if `options.names` has a number that the run does not."""
    numbers = output.model.nameable_numbers
    if unknown_numbers := set(options.names) - numbers:
        raise InputError(
            f"{format_option('names')} names segment {min(unknown_numbers)}, but this run's "
            f"segments are {', '.join(map(str, sorted(numbers - {0})))}."
        )


def generate_names(
    output: JobOutput,
    profiles: SegmentProfiles,
    options: SegmentationOptions,
    previous: PreviousRun | None,
) -> dict[int, str]:
    """Return a distinct name for each segment, also for a tier that is empty in this run."""
    messages = MessageCatalog.from_options(dict(options))
    user_names, titles = resolve_user_names(output, options, previous), output.fragment.titles
    names = name_segments(
        TraitFinder(profiles.by_segment, profiles.overall, messages),
        profiles.neighbors,
        {0: messages.format("set aside"), **titles},
        user_names,
        previous.model.segment_names if previous else {},
    )
    return {
        n: user_names.get(n, capitalize_name(title)) for n, title in titles.items() if n
    } | names


def find_changed_segments(
    model: Model, profiles: SegmentProfiles, previous: PreviousRun | None
) -> list[Note]:
    """Return a note for each segment that the user named, if it is gone or unlike before."""
    if previous is None:
        return []
    notes: list[Note] = []
    user_names = previous.user_names
    for row in previous.run.segments:
        if not row["segment"] or row["segment"] not in user_names:
            continue
        if (profile := profiles.by_segment.get(row["segment"])) is None:
            if row["segment"] not in model.nameable_numbers:
                notes.append({"note": "segment gone", "name": row["name"]})
        elif columns := _list_lost_features(row["profile"], profile):
            notes.append({"note": "segment changed", "name": row["name"], "columns": columns})
        elif _compute_overlap(row["segment"], profiles, previous) < _MIN_OVERLAP:
            notes.append({"note": "segment moved", "name": row["name"]})
    return notes


def _compute_overlap(number: int, profiles: SegmentProfiles, previous: PreviousRun) -> float:
    """Return the Jaccard index of segment `number` under both models, on this run's sample."""
    clusters = previous.find_clusters(profiles.sample.id_hashes)
    was_member = previous.model.segment_numbers[clusters] == number
    is_member = (profiles.sample_segments == number) & (clusters > 0)
    union_size = (was_member | is_member).sum()
    return (was_member & is_member).sum() / union_size if union_size else 1.0


def _list_lost_features(before: Sequence[ProfileEntry], now: Sequence[ProfileEntry]) -> list[str]:
    current_entries = {entry["column"]: entry for entry in now}

    def is_retained(entry: ProfileEntry) -> bool:
        current = current_entries.get(entry["column"])
        if current is None or current.get("level") != entry.get("level"):
            return False
        return current["lean"] / entry["lean"] >= _MIN_RETAINED_EFFECT

    defining = [e for e in before if e["used"] and e["strength"] >= _MIN_DEFINING_EFFECT]
    return [e["column"] for e in defining[:_DEFINING_FEATURE_COUNT] if not is_retained(e)]
