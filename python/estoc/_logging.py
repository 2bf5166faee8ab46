import logging

logger = logging.getLogger("estoc")
logger.setLevel(logging.ERROR)


def set_log_level(level: int | str) -> None:
    """Sets the level of `estoc.logger`, on which plans report each run at INFO."""
    logger.setLevel(level)
