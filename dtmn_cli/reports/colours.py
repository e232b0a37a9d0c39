"""Colours that colour-blind readers can tell apart."""

from collections.abc import Sequence

# Okabe and Ito's palette, then some of Paul Tol's. Labels are always written out as well.
PALETTE = (
    "#D55E00",
    "#56B4E9",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#0072B2",
    "#F0E442",
    "#332288",
    "#882255",
    "#999933",
)
NEUTRAL = "#9AA0A6"


def class_colours(classes: Sequence[str]) -> dict[str, str]:
    coloured = [name for name in classes if name.lower() != "neutral"]
    colours = {name: PALETTE[at % len(PALETTE)] for at, name in enumerate(coloured)}
    return {name: colours.get(name, NEUTRAL) for name in classes}
