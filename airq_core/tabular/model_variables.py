"""The names and units of numerical models' variables. Grids and tables share this table.

A *quantity* is a pollutant, a weather field, or an input of `derived_weather`, such as a wind component.
To read another name, add it to its producer's table. Of several names for one quantity, the earlier is preferred.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from airq_core.domain.variables import POLLUTANTS
from airq_core.tabular.headings import Column, normalize_heading, parse_heading, split_unit
from airq_core.tabular.units import UNITS


@dataclass(frozen=True)
class ModelVariable:
    """The meaning of one variable name."""

    quantity: str
    unit: str  # a key of `UNITS[quantity]`, which applies where the file states none; "" if it must state one
    is_total: bool = False  # accumulated since the start of the run
    is_part: bool = False  # one term of the quantity, to be added to the others

    def parse_unit(self, text: str) -> str | None:
        """Return the key of `UNITS` for a `units` attribute, `self.unit` for an empty one, or None if it is unknown.

        >>> [ECMWF_VARIABLES["tcc"].parse_unit(text) for text in ("(0 - 1)", "%", "", "K")]
        ['fraction', 'percent', 'fraction', None]
        """
        if not text.strip():
            return self.unit or None
        unit = "percent" if text.strip() == "%" else normalize_heading(text)
        if unit in ("1", "01"):  # in a table's heading, 1 means 1%
            unit = "fraction"
        return unit if unit in UNITS[self.quantity] else None


def _define_variables(*rows: tuple[str, ModelVariable]) -> dict[str, ModelVariable]:
    """Return the variables by name, from rows of space-separated names and their meaning."""
    return {name: variable for names, variable in rows for name in names.split()}


def _define_gases(unit: str) -> list[tuple[str, ModelVariable]]:
    """Return a row for each gas under its chemical formula."""
    return [(gas, ModelVariable(gas, unit)) for gas in ("so2", "no2", "co", "o3")]


WRF_VARIABLES = _define_variables(
    ("t2", ModelVariable("temperature", "k")),
    ("td2", ModelVariable("dew_point", "c")),
    ("rh2", ModelVariable("humidity", "percent")),
    ("q2", ModelVariable("water_vapor_mixing_ratio", "kgkg")),
    ("psfc", ModelVariable("pressure", "pa")),
    ("u10", ModelVariable("eastward_wind", "ms")),
    ("v10", ModelVariable("northward_wind", "ms")),
    ("pblh", ModelVariable("boundary_layer_height", "m")),
    ("swdown", ModelVariable("radiation", "wm2")),
    ("rainc rainnc rainsh", ModelVariable("precipitation", "mm", is_total=True, is_part=True)),
    ("pm2_5_dry", ModelVariable("pm25", "ugm3")),
    ("pm10", ModelVariable("pm10", "ugm3")),
    *_define_gases("ppm"),
)

# CMAQ's own output, that of its COMBINE and ELMO post-processors, and MCIP's weather.
IOAPI_VARIABLES = _define_variables(
    ("pm25_tot pm25 pm2_5 pm2.5 atotij pmij", ModelVariable("pm25", "ugm3")),
    ("pm10 pm10_tot", ModelVariable("pm10", "ugm3")),
    *_define_gases("ppm"),
    ("temp2", ModelVariable("temperature", "k")),
    ("sfc_tmp", ModelVariable("temperature", "c")),
    ("q2", ModelVariable("water_vapor_mixing_ratio", "kgkg")),
    ("prsfc", ModelVariable("pressure", "pa")),
    ("wspd10", ModelVariable("wind_speed", "ms")),
    ("wdir10", ModelVariable("wind_direction", "degrees")),
    ("pbl pblh", ModelVariable("boundary_layer_height", "m")),
    ("rgrnd sol_rad", ModelVariable("radiation", "wm2")),
    ("cfrac", ModelVariable("cloud_cover", "fraction")),
    ("precip", ModelVariable("precipitation", "cm")),
    ("rn rc", ModelVariable("precipitation", "cm", is_part=True)),
)

# ecCodes' names, which it gives to any centre's GRIB: those for NetCDF, and then the short names that differ.
ECMWF_VARIABLES = _define_variables(
    ("t2m 2t", ModelVariable("temperature", "k")),
    ("d2m 2d", ModelVariable("dew_point", "k")),
    ("r2 2r", ModelVariable("humidity", "percent")),
    ("sh2 2sh", ModelVariable("specific_humidity", "kgkg")),
    ("sp", ModelVariable("pressure", "pa")),
    ("u10 10u", ModelVariable("eastward_wind", "ms")),
    ("v10 10v", ModelVariable("northward_wind", "ms")),
    ("u100 100u", ModelVariable("eastward_wind_100m", "ms")),
    ("v100 100v", ModelVariable("northward_wind_100m", "ms")),
    ("si10 10si", ModelVariable("wind_speed", "ms")),
    ("wdir10 10wdir", ModelVariable("wind_direction", "degrees")),
    ("blh", ModelVariable("boundary_layer_height", "m")),
    ("tcc", ModelVariable("cloud_cover", "fraction")),
    ("tp", ModelVariable("precipitation", "m", is_total=True)),
    ("ssrd", ModelVariable("radiation", "jm2", is_total=True)),
    ("sdswrf avg_sdswrf dswrf msdwswrf", ModelVariable("radiation", "wm2")),
    ("sund", ModelVariable("sunshine", "s", is_total=True)),
    ("pm2p5", ModelVariable("pm25", "kgm3")),
    ("pm10", ModelVariable("pm10", "kgm3")),
    ("go3", ModelVariable("o3", "kgkg")),
    *_define_gases("kgkg")[:3],
)

# GRIB 2 converted by wgrib2, NASA's MERRA-2 and GEOS, and the CMA's CLDAS. These files state their units.
OTHER_VARIABLES = _define_variables(
    ("tmp_2maboveground tair", ModelVariable("temperature", "")),
    ("tmp_925mb", ModelVariable("temperature_925", "")),
    ("tmp_850mb t850", ModelVariable("temperature_850", "")),
    ("dpt_2maboveground t2mdew", ModelVariable("dew_point", "")),
    ("rh_2maboveground", ModelVariable("humidity", "")),
    ("spfh_2maboveground qv2m qair", ModelVariable("specific_humidity", "")),
    ("pres_surface ps pair", ModelVariable("pressure", "")),
    ("ugrd_10maboveground u10m uas", ModelVariable("eastward_wind", "")),
    ("vgrd_10maboveground v10m vas", ModelVariable("northward_wind", "")),
    ("wind", ModelVariable("wind_speed", "")),
    ("hpbl_surface hpbl", ModelVariable("boundary_layer_height", "")),
    ("tcdc_entireatmosphere", ModelVariable("cloud_cover", "")),
    ("dswrf_surface swgdn swdn", ModelVariable("radiation", "")),
    ("apcp_surface", ModelVariable("precipitation", "", is_total=True)),
    ("prectotcorr prectot prcp", ModelVariable("precipitation", "")),
)

_GAS_NAMES = {"so2": "sulfur_dioxide", "no2": "nitrogen_dioxide", "co": "carbon_monoxide", "o3": "ozone"}
_PARTICLE_NAMES = {"pm25": "pm2p5", "pm10": "pm10"}
# The `standard_name`s of the CF conventions, with their canonical units.
CF_VARIABLES = _define_variables(
    ("air_temperature", ModelVariable("temperature", "k")),
    ("dew_point_temperature", ModelVariable("dew_point", "k")),
    ("relative_humidity", ModelVariable("humidity", "fraction")),
    ("specific_humidity", ModelVariable("specific_humidity", "kgkg")),
    ("humidity_mixing_ratio", ModelVariable("water_vapor_mixing_ratio", "kgkg")),
    ("surface_air_pressure", ModelVariable("pressure", "pa")),
    ("eastward_wind x_wind grid_eastward_wind", ModelVariable("eastward_wind", "ms")),
    ("northward_wind y_wind grid_northward_wind", ModelVariable("northward_wind", "ms")),
    ("wind_speed", ModelVariable("wind_speed", "ms")),
    ("wind_from_direction", ModelVariable("wind_direction", "degrees")),
    ("atmosphere_boundary_layer_thickness", ModelVariable("boundary_layer_height", "m")),
    ("cloud_area_fraction", ModelVariable("cloud_cover", "fraction")),
    ("duration_of_sunshine", ModelVariable("sunshine", "s")),
    ("precipitation_amount", ModelVariable("precipitation", "kgm2")),
    ("lwe_thickness_of_precipitation_amount", ModelVariable("precipitation", "m")),
    ("precipitation_flux", ModelVariable("precipitation", "kgm2s1")),
    ("lwe_precipitation_rate", ModelVariable("precipitation", "ms1")),
    ("surface_downwelling_shortwave_flux_in_air surface_downwelling_shortwave_flux", ModelVariable("radiation", "wm2")),
    ("integral_wrt_time_of_surface_downwelling_shortwave_flux_in_air", ModelVariable("radiation", "jm2")),
    *(
        (f"{measure}_of_{name}_in_air", ModelVariable(gas, unit))
        for gas, name in _GAS_NAMES.items()
        for measure, unit in (("mass_concentration", "kgm3"), ("mole_fraction", "molmol"), ("mass_fraction", "kgkg"))
    ),
    *(
        (f"mass_concentration_of_{name}_{state}_aerosol{suffix}_in_air", ModelVariable(pollutant, "kgm3"))
        for pollutant, name in _PARTICLE_NAMES.items()
        for state in ("ambient", "dry")
        for suffix in ("_particles", "")
    ),
)


# The names that a table may use as headings. A pollutant's name is an ordinary heading, and implies no unit.
TABLE_VARIABLES = {
    name: variable
    for name, variable in (WRF_VARIABLES | ECMWF_VARIABLES).items()
    if variable.quantity not in POLLUTANTS or name == "pm2_5_dry"
}
# These also abbreviate other things, so they count only beside another of `TABLE_VARIABLES`.
_AMBIGUOUS_NAMES = {"sp", "r2", "q2"}


def parse_model_headings(header: Sequence[str]) -> list[Column]:
    """Parse `header`, in which a model's variable name stands for a quantity that no ordinary heading gives.

    >>> [column.meaning for column in parse_model_headings(["T2", "气温", "U10 (km/h)", "RAINNC"])]
    [None, 'temperature', 'eastward_wind', 'accumulated_precipitation']
    """
    columns = list(map(parse_heading, header))
    names_and_units = list(map(split_unit, header))
    if {name for name, _ in names_and_units} & TABLE_VARIABLES.keys() <= _AMBIGUOUS_NAMES:
        return columns
    provided = {column.meaning for column in columns}
    for index, (name, unit) in enumerate(names_and_units):
        variable = TABLE_VARIABLES.get(name)
        if variable and (columns[index].meaning or variable.quantity not in provided):
            meaning = f"accumulated_{variable.quantity}" if variable.is_part else variable.quantity
            columns[index] = replace(columns[index], meaning=meaning, unit=unit, model_unit=variable.unit)
    return columns


def select_variables(names: Iterable[str], table: Mapping[str, ModelVariable]) -> dict[str, list[str]]:
    """Return, for each quantity, the one of `names` that `table` prefers, or else all its parts. Case is ignored.

    >>> select_variables(["PM25", "PM25_TOT", "RC", "RN", "NO"], IOAPI_VARIABLES)
    {'pm25': ['PM25_TOT'], 'precipitation': ['RN', 'RC']}
    """
    names_by_key = {name.lower(): name for name in names}
    selected: dict[str, list[str]] = {}
    for key, variable in table.items():
        if key in names_by_key:
            chosen = selected.setdefault(variable.quantity, [])
            if not chosen or (variable.is_part and table[chosen[0].lower()].is_part):
                chosen.append(names_by_key[key])
    return selected
