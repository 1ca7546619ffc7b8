"""Generate the sentences of a regional paragraph from a bulletin's grid."""

from collections.abc import Sequence

from airq_app.web.filing.phrases import PhraseFormatter
from airq_core.bulletin.bulletin import Bulletin
from airq_core.bulletin.summary import (
    MIN_POLLUTED_LEVEL,
    Cell,
    LevelBand,
    RegionalPeriod,
    compute_regional_tendency,
    find_worst_cells,
    find_worst_day,
    list_cells,
    split_into_periods,
    summarise_ozone,
)
from airq_core.domain.sub_regions import MIN_MAJORITY_FRACTION
from airq_core.i18n.formatting import format_probability

MAX_NAMES_FOR_MAJORITY = 3  # a worst band that holds most cities and needs more names than this is "most cities"


def list_paragraph_sentences(phrases: PhraseFormatter, bulletin: Bulletin) -> list[str]:
    """List a sentence for each period, then those on the worst day, possible dust and the tendency, which may be ""."""
    sentences = []
    previous_period = None
    for period in split_into_periods(bulletin):
        sentences.append(_format_period(phrases, period, previous_period))
        previous_period = period
    sentences.append(format_worst_day(phrases, bulletin))
    sentences.append(format_possible_dust(phrases, bulletin))
    sentences.append(phrases.format_tendency(compute_regional_tendency(bulletin)))
    return sentences


def format_worst_day(phrases: PhraseFormatter, bulletin: Bulletin) -> str:
    """Name the worst day and its worst cities with their ranges, and the highest cell if that is on another day."""
    _ = phrases.translator
    worst_day = find_worst_day(bulletin, bulletin.dates)
    cells = find_worst_cells(bulletin, [worst_day])
    polluted_cells = [cell for cell in cells if cell.filed_day.prediction.level >= MIN_POLLUTED_LEVEL]
    values = {"date": _.format_date(worst_day), "cities": _format_cells(phrases, polluted_cells or cells)}
    if polluted_cells:
        sentence = _("Pollution is worst on {date}, with the highest AQI in {cities}", **values)
    else:
        sentence = _("The air is least clean on {date}, with the highest AQI in {cities}", **values)
    highest = find_worst_cells(bulletin, bulletin.dates)[0]
    if highest.filed_day.prediction.midpoint > cells[0].filed_day.prediction.midpoint:
        values = {"date": _.format_date(highest.filed_day.day), "city": _format_cells(phrases, [highest])}
        sentence += _("; the highest of any day is in {city} on {date}", **values)
    return sentence + _(".")


def format_possible_dust(phrases: PhraseFormatter, bulletin: Bulletin) -> str:
    """Name the days and cities with a dust alert that dust does not lead, with the highest chance, or return ""."""
    _ = phrases.translator
    cells = [cell for cell in list_cells(bulletin, bulletin.dates) if cell.filed_day.is_dust_possible]
    if not cells:
        return ""
    chance = format_probability(max(cell.filed_day.model_forecast.dust_probability or 0 for cell in cells))
    extent = phrases.format_extent(cells)
    return _("{dates}: dust may reach {area}, with a chance of up to {chance}.", chance=chance, **extent)


def _format_cells(phrases: PhraseFormatter, cells: Sequence[Cell]) -> str:
    """List the cities of `cells`, each with its filed AQI range."""
    _ = phrases.translator
    return _.join_list(
        _("{city} ({range})", city=_.format_place(city), range=filed_day.prediction.range_text)
        for city, filed_day in cells
    )


def _format_period(phrases: PhraseFormatter, period: RegionalPeriod, previous: RegionalPeriod | None) -> str:
    """Format `period` as a sentence. It omits a dispersion grade or a primary pollutant that `previous` shares."""
    _ = phrases.translator
    clauses = [_("{dates}: ", dates=phrases.format_date_range(period.first_day, period.last_day))]
    dispersion = period.dispersion
    previous_dispersion = previous.dispersion if previous else None
    if period.is_dust_led:
        clauses.append(_("with dust, "))
    elif (
        dispersion and dispersion.label and not (previous_dispersion and previous_dispersion.label == dispersion.label)
    ):
        clauses.append(_("dispersion {grade}; ", grade=_.render(dispersion.label).lower()))
    clauses.append(phrases.join_clauses(_list_band_clauses(phrases, period.bands)))
    if period.dust_cities and not period.is_dust_led:
        clauses.append(_(", with dust in {area}", area=phrases.format_area(period.dust_cities)))
    if period.primary and not (previous and previous.primary == period.primary):
        clauses.append(_(", primary pollutant {names}", names=_.format_pollutants(period.primary)))
    ozone = summarise_ozone(period.cells)
    if ozone and period.is_polluted and "o3" in period.primary.split():
        clauses.append(phrases.format_ozone((ozone.low, ozone.high), ozone.peak_hours))
    return "".join(clauses) + _(".")


def _list_band_clauses(phrases: PhraseFormatter, bands: Sequence[LevelBand]) -> list[str]:
    """List a clause for each of the worst-first `bands`. One large band may go unnamed, as the other or most cities."""
    _ = phrases.translator

    def format_levels(band: LevelBand) -> str:
        return phrases.format_levels(band.level_range).lower()

    def format_named_band(band: LevelBand) -> str:
        return _("{levels} in {area}", levels=format_levels(band), area=phrases.format_area(band.cities))

    worst_band, *other_bands = bands
    if not other_bands:
        return [_("{levels} in all cities", levels=format_levels(worst_band))]
    is_majority = len(worst_band.cities) >= MIN_MAJORITY_FRACTION * phrases.city_count
    if is_majority and phrases.count_area_names(worst_band.cities) > MAX_NAMES_FOR_MAJORITY:
        return [_("{levels} in most cities", levels=format_levels(worst_band)), *map(format_named_band, other_bands)]
    unnamed_band = max(other_bands, key=lambda band: phrases.count_area_names(band.cities))
    if phrases.count_area_names(unnamed_band.cities) == 1:
        return list(map(format_named_band, bands))
    clauses = [format_named_band(band) for band in bands if band is not unnamed_band]
    return [*clauses, _("{levels} elsewhere", levels=format_levels(unnamed_band))]
