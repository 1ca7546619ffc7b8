"""The `[alerts]` table: rules, and the channels that messages go to."""

from collections import Counter
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, SecretStr, field_validator, model_validator

from airq_core.clock import HOUR
from airq_core.domain.colour_ladder import DEFAULT_LADDER, LadderStep
from airq_core.domain.freshness import DEFAULT_STALENESS_THRESHOLD
from airq_core.domain.variables import LEADS, THRESHOLDS, Resolution, Variable
from airq_core.i18n.catalogue import Language
from airq_core.settings.city_names import CityNames
from airq_core.settings.section import SettingsSection


class AlertRule(SettingsSection):
    """One `[[alerts.rules]]` table."""

    cities: CityNames = Field([], description="Where it replaces the general rule. Empty: everywhere.")
    resolution: Resolution = Field("daily", description="hourly or daily.")
    variable: Variable = Field("aqi", description="Or a pollutant.")
    thresholds: list[PositiveFloat] = Field(list(THRESHOLDS), description="Passing a higher one raises the alert.")
    chance: float | None = Field(None, gt=0, lt=1, description="Fire from this chance, not the default trigger.")
    lead: int | None = Field(None, ge=0, description="Look this many hours or days ahead, not 72 or 5.")
    ladder: list[LadderStep] = Field(list(DEFAULT_LADDER), description="The colours of a daily AQI rule.")

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        """Reject a lead, thresholds or ladder that does not fit the rule's resolution and variable.

        A rule on a pollutant must set `thresholds`, and only a rule on daily AQI may have a custom `ladder`.
        """
        leads = LEADS[self.resolution]
        unit = "hours" if self.resolution == "hourly" else "days"
        if self.lead is not None and self.lead not in leads:
            raise ValueError(f"the lead must be from {leads[0]} to {leads[-1]} {unit}, not {self.lead}")
        if self.variable != "aqi" and "thresholds" not in self.model_fields_set:
            raise ValueError(f"a rule on {self.variable} needs thresholds, since the default ones are for AQI")
        if self.ladder not in ([], list(DEFAULT_LADDER)) and (self.resolution, self.variable) != ("daily", "aqi"):
            raise ValueError("only a rule on daily AQI has a ladder")
        return self


class ChannelSettings(SettingsSection):
    """One `[alerts.channels.NAME]` table."""

    url: SecretStr = Field(description="A robot's webhook address as its app shows it, or any apprise URL.")
    secret: SecretStr | None = Field(None, description="The signing secret of a DingTalk or Feishu robot.")
    language: Language = Field("zh", description="zh or en.")
    cities: CityNames = Field([], description="Empty: every watched city.")
    topics: list[Literal["air", "lost-data"]] = Field(
        ["air", "lost-data"], description="The kinds of message that it receives."
    )


class AlertSettings(SettingsSection):
    quiet_hours: int = Field(24, ge=0, description="An alert eases or closes after this long well clear of its level.")
    lost_after_hours: int = Field(
        DEFAULT_STALENESS_THRESHOLD // HOUR,
        ge=1,
        description="A pollutant is lost when its newest hour is older than this.",
    )
    dust: bool = Field(True, description="Alert when dust is likely to arrive within 24 hours.")
    rules: list[AlertRule] = Field([], description="Rules that add to or replace the default rule on daily AQI.")
    channels: dict[str, ChannelSettings] = Field({}, description="Where messages go, each under a name of your choice.")

    @field_validator("rules", mode="before")
    @classmethod
    def _wrap_single_rule(cls, rules: Any) -> Any:
        """Accept one rule under the heading [alerts.rules], with single brackets, as a list of one."""
        return [rules] if isinstance(rules, dict) else rules

    @field_validator("rules")
    @classmethod
    def _reject_overlapping_rules(cls, rules: list[AlertRule]) -> list[AlertRule]:
        """Reject two rules with the same resolution, variable and city, because only one of them would apply."""
        rule_counts = Counter(
            (rule.resolution, rule.variable, city) for rule in rules for city in set(rule.cities) or ["every city"]
        )
        for (resolution, variable, city), count in rule_counts.items():
            if count > 1:
                raise ValueError(f"{count} rules watch {resolution} {variable} in {city}. Make them one")
        return rules

    @field_validator("channels", mode="before")
    @classmethod
    def _merge_channels_ignoring_case(cls, channels: Any) -> Any:
        """Merge a lower-case channel name, as environment variables give, into the same name in any other case.

        Raise ValueError unless `channels` is a table of named tables.
        """
        if not isinstance(channels, dict) or any(isinstance(channel, str) for channel in channels.values()):
            raise ValueError("head each channel with a name of its own, as in [alerts.channels.duty]")
        merged: dict[str, Any] = {}
        for name, channel in channels.items():
            existing_name = next((candidate for candidate in merged if candidate.lower() == name), None)
            if existing_name:
                merged[existing_name] = merged[existing_name] | channel
            else:
                merged[name] = channel
        return merged
