"""Convert a bulletin to table rows, keyed by column headings in the reader's language."""

from typing import Any

from airq_app.web.filing.formatter import BulletinFormatter
from airq_core.bulletin.days import FiledDay
from airq_core.domain.variables import THRESHOLDS


def build_day_rows(formatter: BulletinFormatter) -> list[dict[str, Any]]:
    """Build a row for each city and filed day. A range takes two columns, because Excel reads "5-30" as a date."""
    _ = formatter.translator
    rows = []
    for city, forecast in formatter.bulletin.forecasts.items():
        findings = formatter.findings[city]
        note = " ".join(formatter.list_closing_notes(city))
        city_columns = {
            _("Tendency"): formatter.format_tendency(forecast.tendency),
            _("Colour as filed"): formatter.format_colour(findings.filed),
            _("Model's colour"): formatter.format_colour(findings.model),
        }
        for filed_day in forecast.days.values():
            prediction = filed_day.prediction
            model_forecast = filed_day.model_forecast
            amendment = filed_day.amendment
            dispersion = filed_day.dispersion
            row = {
                _("City"): _.format_place(city),
                _("Date"): filed_day.day.date(),
                _("Lowest AQI"): prediction.low,
                _("Highest AQI"): prediction.high,
                _("Level"): _.format_level(prediction.level),
                _("Primary pollutant"): _.format_pollutants(prediction.primary),
                _("Model's AQI"): model_forecast.aqi,
            }
            for threshold, probability in zip(THRESHOLDS, model_forecast.exceedance, strict=True):
                row[_("Model's chance over {limit}", limit=threshold)] = probability
            row |= {
                _("Amended by"): amendment.author if amendment else "",
                _("Reason"): amendment.reason if amendment else "",
                _("Data up to"): f"{forecast.issue.data_through:%Y-%m-%d %H:%M}",
                _("Note"): note,
                _("Wording"): formatter.format_levels(prediction.level_range),
                _("80% range from"): model_forecast.low,
                _("80% range to"): model_forecast.high,
                _("Dispersion"): _.render(dispersion.label) if dispersion and dispersion.label else "",
                _("Weather"): _.render(dispersion.sentence) if dispersion else "",
            }
            rows.append(row | city_columns | _build_dust_and_ozone_columns(formatter, filed_day))
    return rows


def _build_dust_and_ozone_columns(formatter: BulletinFormatter, filed_day: FiledDay) -> dict[str, Any]:
    """Build the columns that are filled only on a day led by dust or by ozone."""
    _ = formatter.translator
    low, high = filed_day.ozone_range or (None, None)
    start, end = (filed_day.ozone_range and filed_day.ozone_peak_hours) or (None, None)
    return {
        _("Dust"): _("Dust") if filed_day.is_dust else "",
        _("8-hour ozone from"): low,
        _("8-hour ozone to"): high,
        _("Ozone peak from hour"): start,
        _("Ozone peak to hour"): end,
    }


def build_amendment_rows(formatter: BulletinFormatter) -> list[dict[str, Any]]:
    """Build a row for each entry in the bulletin's amendment log."""
    _ = formatter.translator
    return [
        {
            _("City"): _.format_place(entry.city),
            _("Date"): entry.day.date(),
            _("Action"): formatter.format_action(entry.action),
            _("Lowest AQI"): entry.low,
            _("Highest AQI"): entry.high,
            _("Level"): _.format_level(entry.level),
            _("Primary pollutant"): formatter.format_amended_primary(entry),
            _("Amended by"): entry.author,
            _("Reason"): entry.reason,
            _("Saved"): f"{entry.amended_at:%Y-%m-%d %H:%M}",
            _("State"): formatter.format_amendment_state(entry),
        }
        for entry in formatter.bulletin.amendment_log
    ]
