"""Numbers in sentences."""


def counted(count: int, noun: str) -> str:
    """Such as "1 week" or "3 weeks"."""
    return f"{count} {noun}{'s' * int(count != 1)}"


def chance(p_value: float) -> str:
    """A p-value, which is never shown as zero."""
    return "under 0.001" if p_value < 0.001 else f"{p_value:.3f}"
