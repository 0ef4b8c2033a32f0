"""Progress messages go to the `segmill` logger, which the command prints on standard error."""

import logging

logger = logging.getLogger("segmill")


def log_progress(message: str) -> None:
    """Log the start of a step at level INFO."""
    logger.info(message)
