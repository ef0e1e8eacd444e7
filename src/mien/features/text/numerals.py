"""Digits as English words."""

_SMALL = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_POWERS = {10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}


def as_amount(digits: str) -> list[str]:
    """Read 250 as "two hundred fifty"; codes such as 007 are read digit by digit."""
    if digits.startswith("0") or len(digits) > 12:
        return [_SMALL[int(digit)] for digit in digits]
    return _name(int(digits))


def as_year(digits: str) -> list[str]:
    """Read 1995 as "nineteen ninety five", and what is no year as an amount."""
    if len(digits) != 4:
        return as_amount(digits)
    return as_amount(digits[:2]) + (["hundred"] if digits[2:] == "00" else as_amount(digits[2:]))


def _name(number: int) -> list[str]:
    for power, name in _POWERS.items():
        if number >= power:
            return [*_name(number // power), name, *_name(number % power)]
    if number >= 20:
        return [_TENS[number // 10 - 2], *_name(number % 10)]
    return [_SMALL[number]] if number else []
