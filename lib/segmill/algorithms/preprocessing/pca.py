"""Principal component analysis of a covariance or correlation matrix."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segmill.algorithms.numeric.distances import project_points
from segmill.errors import InputError, format_option

_SIGN_DECIMALS = 9  # entries that differ only by rounding error must not decide an axis's sign


class PrincipalAxes(NamedTuple):
    """Eigenvalues in descending order, and their eigenvectors as rows."""

    variances: np.ndarray  # (feature_count,)
    axes: np.ndarray  # (feature_count, feature_count)


@dataclass(frozen=True)
class PrincipalComponents:
    """A fitted projection onto the leading principal axes."""

    mean: np.ndarray  # (feature_count,)
    axes: np.ndarray  # (component_count, feature_count)
    explained_variance_ratio: np.ndarray  # (component_count,)

    @classmethod
    def from_covariance(
        cls, mean: np.ndarray, covariance: np.ndarray, count_or_ratio: float
    ) -> "PrincipalComponents":
        """Fit to `mean` (feature_count,) and `covariance` (feature_count, feature_count).

        `count_or_ratio` is the component count or, if below 1, the variance ratio to explain.
        """
        if count_or_ratio > len(mean):
            raise InputError(
                f"{format_option('pca')} is {count_or_ratio:g}, expected at most {len(mean)}: "
                f"there cannot be more components than features. Use {len(mean)} or fewer, or a "
                "variance ratio such as 0.9."
            )
        variances, axes = compute_principal_axes(covariance)
        ratios = variances / (variances.sum() or 1.0)
        if count_or_ratio >= 1:
            component_count = int(count_or_ratio)
        else:
            component_count = int(np.searchsorted(np.cumsum(ratios), count_or_ratio)) + 1
        return cls(mean, axes[:component_count], ratios[:component_count])

    @classmethod
    def from_points(cls, points: np.ndarray, count_or_ratio: float) -> "PrincipalComponents":
        """Fit to `points` (feature_count, point_count). See `from_covariance`."""
        covariance = np.atleast_2d(np.cov(points, bias=True))
        return cls.from_covariance(points.mean(axis=1), covariance, count_or_ratio)

    def transform(self, points: np.ndarray) -> np.ndarray:
        """Project `points` (feature_count, point_count) to (component_count, point_count)."""
        return project_points(points - self.mean[:, None], self.axes)


def compute_principal_axes(matrix: np.ndarray) -> PrincipalAxes:
    """Eigendecompose the symmetric `matrix`. Each axis's largest entry is made positive."""
    variances, eigenvectors = np.linalg.eigh(matrix)
    axes = eigenvectors.T[::-1]
    largest_indices = np.abs(axes).round(_SIGN_DECIMALS).argmax(axis=1)
    signs = np.sign(axes[np.arange(len(axes)), largest_indices])
    return PrincipalAxes(np.maximum(variances[::-1], 0), axes * signs[:, None])
