"""The report's color palette."""

TEXT_COLOR = "#22303c"
GRAY = "#aab3bb"
PALETTE = (
    "#2b6cb0",
    "#dd6b20",
    "#2f855a",
    "#c53030",
    "#6b46c1",
    "#b7791f",
    "#d53f8c",
    "#319795",
    "#5a67d8",
    "#7b8a2e",
    "#63b3ed",
    "#f6ad55",
    "#68d391",
    "#fc8181",
    "#b794f4",
    "#975a16",
    "#f687b3",
    "#4fd1c5",
    "#1a365d",
    "#822727",
)
PRIMARY_COLOR = PALETTE[0]


def get_segment_color(segment: int) -> str:
    """Return the hex color of `segment`: gray for segment 0, and otherwise from `PALETTE`."""
    return PALETTE[(segment - 1) % len(PALETTE)] if segment else GRAY
