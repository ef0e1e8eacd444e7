"""The colours of every page and figure. The hues are Okabe and Ito's, for colour-blind readers."""

from typing import NamedTuple


class Colour(NamedTuple):
    light: str
    dark: str


PALETTE = {
    "paper": Colour("#fdfdfc", "#15171b"),
    "wash": Colour("#f3f3f0", "#1f2228"),
    "rule": Colour("#e0e0dc", "#343841"),
    "muted": Colour("#62666d", "#a0a6b0"),
    "ink": Colour("#1c1e22", "#e9ebee"),
    "blue": Colour("#0072b2", "#56b4e9"),
    "orange": Colour("#d55e00", "#f0a030"),
    "green": Colour("#009e73", "#35c79d"),
    "pink": Colour("#b8608f", "#e096c0"),
}
PAPER, WASH, RULE, MUTED, INK, BLUE, ORANGE, GREEN, PINK = (c.light for c in PALETTE.values())
