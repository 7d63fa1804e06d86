"""Markdown tables."""


def table(header, alignment, rows):
    """`alignment` has an l or an r for each column."""
    rule = ["---:" if side == "r" else "---" for side in alignment]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))
