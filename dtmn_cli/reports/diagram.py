"""The state diagram (DTMN paper, Fig. 1) as SVG."""

import cmath
from collections.abc import Sequence
from html import escape

from dtmn_cli.reports.colours import class_colours

WEAKEST_ARROW = 0.05
ARROWS_A_STATE = 3
WIDTH, HEIGHT, RING, NODE = 560, 440, 160, 24


def _at(point: complex) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"


def _text(point: complex, text: str, style: str = 'text-anchor="middle"') -> str:
    return f'<text x="{point.real:.1f}" y="{point.imag + 4:.1f}" {style}>{escape(text)}</text>'


def _arrow(start: complex, end: complex, probability: float, colour: str) -> tuple[str, str]:
    """A curve that bends to its own side, so that the way back does not cover it; and its label."""
    control = (start + end) / 2 + 0.14j * (end - start)
    tail = start + NODE * (control - start) / abs(control - start)
    back = (control - end) / abs(control - end)
    tip, neck = end + NODE * back, end + (NODE + 11) * back
    curve = (
        f'<path d="M{_at(tail)} Q{_at(control)} {_at(neck)}" fill="none" stroke="{colour}" '
        f'stroke-width="{1 + 6 * probability:.1f}"/>'
        f'<polygon points="{_at(tip)} {_at(neck + 5j * back)} {_at(neck - 5j * back)}" '
        f'fill="{colour}"/>'
    )
    halo = (
        'text-anchor="middle" font-size="11" stroke="white" stroke-width="3" paint-order="stroke"'
    )
    return curve, _text(0.42 * tail + 0.46 * control + 0.12 * neck, f"{probability:.2f}", halo)


def state_diagram(
    classes: Sequence[str], matrix: Sequence[Sequence[float | None]], doubtful: Sequence[bool]
) -> str:
    """Each circle holds the probability of staying. States with too little data are dashed."""
    colours, centre = class_colours(classes), complex(WIDTH, HEIGHT) / 2
    outwards = [
        cmath.rect(1, cmath.tau * at / len(classes) - cmath.pi / 2) for at in range(len(classes))
    ]
    places = [centre + RING * direction for direction in outwards]
    curves, labels, nodes = [], [], []
    for at, (name, row) in enumerate(zip(classes, matrix, strict=True)):
        moves = sorted(((p or 0, to) for to, p in enumerate(row) if to != at), reverse=True)
        for probability, to in moves[:ARROWS_A_STATE]:
            if probability >= WEAKEST_ARROW or (
                (probability, to) == moves[0] and probability > 0.005
            ):
                curve, label = _arrow(places[at], places[to], probability, colours[name])
                curves.append(f'<g opacity="{0.4 if doubtful[at] else 1}">{curve}</g>')
                labels.append(label)
        dashes = ' stroke-dasharray="4 4"' * doubtful[at]
        anchor = (
            "middle"
            if abs(outwards[at].real) < 0.3
            else "start"
            if outwards[at].real > 0
            else "end"
        )
        nodes += [
            f'<circle cx="{places[at].real:.1f}" cy="{places[at].imag:.1f}" r="{NODE}" '
            f'fill="white" stroke="{colours[name]}" stroke-width="4"{dashes}/>',
            _text(places[at], "-" if row[at] is None else f"{row[at]:.2f}"),
            _text(
                places[at] + (NODE + 12) * outwards[at],
                name,
                f'text-anchor="{anchor}" font-weight="bold"',
            ),
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'width="{WIDTH}" role="img" '
        'aria-label="State diagram" font-family="sans-serif" font-size="13"><rect '
        'width="100%" height="100%" fill="white"/>'
        f"{''.join(curves + labels + nodes)}</svg>"
    )
