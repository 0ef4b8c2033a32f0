"""What a run reports about its choice of features and of k."""

from segmill.algorithms.clustering.k_selection import ContactGapMetrics, KMetrics, KSelection
from segmill.inputs.feature_selection import FeatureSelection
from segmill.jobs.common.output import RunFragment
from segmill.storage.format_v1.common import KMetricsRow, Note


def summarize_feature_selection(selection: FeatureSelection) -> RunFragment:
    """Report the columns left out, by reason, and the numbers that look like codes."""
    left_out = dict(selection.left_out)
    notes: list[Note] = [
        {
            "note": "left out",
            "reason": [reason],
            "columns": [name for name in left_out if left_out[name] == reason],
        }
        for reason in dict.fromkeys(left_out.values())
    ]
    if selection.suspected_codes:
        notes.append({"note": "codes", "columns": list(selection.suspected_codes)})
    return RunFragment(summary={"left_out": left_out}, notes=notes)


def summarize_k_selection(selection: KSelection) -> RunFragment:
    """Report each candidate's metrics, and whether the data has real clusters."""
    k, runners_up = selection.k, list(selection.runners_up)
    fragment = summarize_cluster_tendency(selection.has_clusters, k) + RunFragment(
        summary={
            "k_evidence": [_to_stored_row(metrics, selection) for metrics in selection.metrics]
        }
    )
    if runners_up:
        return fragment + RunFragment(
            summary={"k_runners_up": runners_up},
            notes=[{"note": "k recommended", "k": k, "runners_up": list(map(str, runners_up))}],
        )
    if k in selection.separated_k_values:
        return fragment + RunFragment(notes=[{"note": "k separated", "k": k}])
    if selection.has_clusters:
        return fragment + RunFragment(notes=[{"note": "k chosen", "k": k}])
    return fragment


def summarize_cluster_tendency(has_clusters: bool, k: int) -> RunFragment:
    """Report whether the data that was divided into `k` segments has real clusters."""
    return RunFragment(
        summary={"clustered": has_clusters},
        notes=[] if has_clusters else [{"note": "no clusters", "k": k}],
    )


def _to_stored_row(metrics: KMetrics | ContactGapMetrics, selection: KSelection) -> KMetricsRow:
    if isinstance(metrics, ContactGapMetrics):
        return {"k": metrics.k, "contact_gap": metrics.contact_gap, "stability": metrics.stability}
    return {
        "k": metrics.k,
        "sse": metrics.sse,
        "silhouette": metrics.silhouette,
        "davies_bouldin": metrics.davies_bouldin,
        "calinski_harabasz": metrics.calinski_harabasz,
        "stability": metrics.stability,
        "smallest_share": metrics.smallest_share,
        "largest_share": metrics.largest_share,
        "is_separated": metrics.k in selection.separated_k_values,
    }
