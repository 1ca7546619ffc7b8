"""The six AQI levels of HJ 633, with their official colours and a summary of their health advice."""

from dataclasses import dataclass

from airq_core.i18n.messages import Message

FIRST_DARK_LEVEL = 4  # from this level on, the official colour needs white text


@dataclass(frozen=True)
class Level:
    """One band of the AQI scale."""

    number: int
    max_aqi: int  # inclusive
    colour: str  # for display, as hexadecimal RGB. It is unrelated to the warning colours
    name: Message
    advice: Message

    @property
    def text_colour(self) -> str:
        """The colour of text on `colour`, as hexadecimal RGB."""
        return "#111111" if self.number < FIRST_DARK_LEVEL else "#FFFFFF"


LEVELS = (
    Level(1, 50, "#00E400", Message("level.1"), Message("advice.level_1")),
    Level(2, 100, "#FFFF00", Message("level.2"), Message("advice.level_2")),
    Level(3, 150, "#FF7E00", Message("level.3"), Message("advice.level_3")),
    Level(4, 200, "#FF0000", Message("level.4"), Message("advice.level_4")),
    Level(5, 300, "#99004C", Message("level.5"), Message("advice.level_5")),
    Level(6, 500, "#7E0023", Message("level.6"), Message("advice.level_6")),
)


def get_aqi_level(aqi: float) -> Level:
    """Return the level that contains `aqi`, or the highest level if it is beyond the scale."""
    return next((level for level in LEVELS if aqi <= level.max_aqi), LEVELS[-1])
