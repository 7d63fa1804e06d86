"""Draws the wall times as an SVG bar chart."""

from .contenders import LABELS
from .report import WORKS

# Mid tones on no background read on light and dark pages alike.
TEXT, OURS, PEER = "#777f89", "#2f81f7", "#8c959f"
WIDTH, LEFT, LONGEST, ROW = 640, 180, 390, 22


def render(medians, servers):
    walls = {
        (work, contender): medians[contender, servers, work]["wall"]
        for work in ("create", "rerun", "destroy")
        for contender in LABELS
        if contender != "scale" and (contender, servers, work) in medians
    }
    title = f"Wall time for a cluster of {servers} servers (shorter is better)"
    shapes, y, heading = [f'<text x="8" y="20" font-size="15" font-weight="600">{title}</text>'], 24, None
    for (work, contender), wall in walls.items():
        if work != heading:
            heading, y = work, y + ROW + 8
            shapes.append(f'<text x="8" y="{y}" font-weight="600">{WORKS[work]}</text>')
        y += ROW
        length = max(1, LONGEST * wall / max(walls.values()))
        colour, stress = (OURS, f' fill="{OURS}" font-weight="600"') if contender == "ours" else (PEER, "")
        shapes += [
            f'<text x="{LEFT - 8}" y="{y}" text-anchor="end"{stress}>{LABELS[contender]}</text>',
            f'<rect x="{LEFT}" y="{y - 12}" width="{length:.1f}" height="15" rx="2" fill="{colour}"/>',
            f'<text x="{LEFT + length + 6:.1f}" y="{y}"{stress}>{wall:.1f} s</text>',
        ]
    height = y + 14
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
        f' role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{TEXT}">'
    )
    return "\n".join([opening, f"<title>{title}</title>", *shapes, "</svg>", ""])
