"""Every hyperparameter of `regional`, in one frozen `RegionalConfig`. Other modules read the instance `CONFIG`.

These are not user settings. A stored fit does not record them, so increase `serialization.LAYOUT` after changing one
that affects the networks' inputs or architecture. Unit conversions that bring an input to a magnitude of about one are
defined with that input, in `features/`. Per-pollutant tuples are in the order of `POLLUTANTS`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from airq_core.domain.variables import Resolution


@dataclass(frozen=True)
class AxesConfig:
    """The leads that the networks forecast, and the log scale that they work in."""

    hourly_leads: tuple[int, ...] = (1, 2, 3, 4, *range(6, 73, 3))  # the hours in between are interpolated
    daily_lead_count: int = 10
    # Added before the log, so that rounding in clean air does not look like a large change.
    log_shifts: tuple[float, ...] = (8, 15, 3, 6, 0.2, 25)
    typical_concentrations: tuple[float, ...] = (28, 52, 8, 22, 0.65, 60)


@dataclass(frozen=True)
class ObservedConfig:
    """The features that are computed from observations."""

    window_days: int = 30  # of the rolling mean, which ends at the last midnight
    min_window_hours: int = 72  # hourly observations that the rolling mean needs
    min_window_days: int = 5  # daily observations that it needs otherwise
    # The past is averaged over spans with these edges, in hours before the origin.
    span_edges: tuple[int, ...] = (0, 1, 2, 3, 4, 6, 9, 12, 18, 24, 36, 48, 72, 168, 336)
    # A series whose newest hourly or daily observation is this old gets no forecast from it...
    max_age_hours: Mapping[Resolution, int] = field(default_factory=lambda: {"hourly": 48, "daily": 168})
    # ...and at this age no longer counts in other places' sector means.
    max_neighbour_age_hours: Mapping[Resolution, int] = field(default_factory=lambda: {"hourly": 6, "daily": 48})
    transported_pollutants: tuple[str, ...] = ("pm25", "pm10", "o3")
    # Time constants of the current anomaly in the initial forecast: by the resolution observed, and within today.
    anomaly_decay_hours: Mapping[Resolution, int] = field(default_factory=lambda: {"hourly": 20, "daily": 36})
    today_decay_hours: int = 16
    weekly_anomaly_divisor: int = 3  # the anomaly decays to last week's mean anomaly divided by this


@dataclass(frozen=True)
class SpatialConfig:
    """The averages over neighbouring places."""

    rings: tuple[tuple[int, int], ...] = ((0, 1), (130, 6), (320, 8), (650, 8), (1200, 8))  # (km, sector count)
    sector_width_ratio: float = 0.33  # a sector's standard deviation, as a fraction of its distance
    min_sector_width_km: int = 60
    smoothing_scales_km: tuple[int, ...] = (170, 450)
    prior_weight: float = 0.05  # an average with less total weight than this shrinks to zero
    max_kernel_exponent: int = 12  # a Gaussian weight below exp(-this) is zero
    # More contributing places than this are merged into the cells of a grid, which is coarsened until it has no more.
    max_nodes: int = 500
    min_cell_degrees: float = 0.1
    cell_growth_factor: float = 1.2


@dataclass(frozen=True)
class GuidanceConfig:
    """The features that are computed from guidance, and how much a prediction relies on them."""

    min_days: int = 30  # a field is used once it was forecast, or observed, on this many days
    max_member_number: int = 10  # of an ensemble; the mean of more members is hardly better
    # For fields such as temperature, whose anomalies from a month's mean would include the seasonal trend.
    short_window_days: int = 8
    min_window_days: int = 2  # that a field's rolling mean needs
    max_feature_magnitude: int = 5
    # Past this age, the effect of guidance decays at about the rate at which its skill falls with the lead.
    fresh_hours: int = 24
    weight_decay_per_day: float = 0.85
    # A day with this fraction of its hours covered by hourly guidance takes `hourly_share` of its shift from them.
    min_hourly_coverage: float = 0.8
    hourly_share: float = 0.5


@dataclass(frozen=True)
class SkillConfig:
    """The estimate of each weather source's skill, and the combination of the sources."""

    max_days: int = 120  # of recent issues
    max_places: int = 40  # for each source
    lead_days: Mapping[Resolution, int] = field(default_factory=lambda: {"hourly": 4, "daily": 10})
    region_degrees: int = 7  # all places in a square of this size count as one independent case a day
    # The prior lies between a regional and a modern global model. Each field has its own `prior_correlation`.
    prior_initial_std: float = 0.4  # in Fisher's z
    prior_decay_days: float = 8.5
    prior_decay_std: float = 0.3  # in logs
    prior_error_correlation: float = 0.6  # between successive issues, and between sources
    prior_error_correlation_std: float = 0.25
    prior_sample_size: int = 20  # the weight of the priors on amplitudes and on the error correlation of sources
    pair_variance_inflation: int = 6  # successive days, and pairs of leads, are not independent
    model_error_std: float = 0.07  # in Fisher's z: how closely the correlation curve can fit a real source
    correlation_range: tuple[float, float] = (0.01, 0.995)
    amplitude_range: tuple[float, float] = (0.3, 3)
    max_error_correlation: float = 0.95
    # A source's newest issue is combined with those of the previous days, a time-lagged ensemble. "hourly" must be 1.
    issue_count: Mapping[Resolution, int] = field(default_factory=lambda: {"hourly": 1, "daily": 3})
    disagreement_floor: float = 0.02  # added to the actual and the expected variance of each field
    # This share of the forecast's error variance grows in proportion to the sources' disagreement, up to the maximum.
    disagreement_share: float = 0.2
    max_disagreement: int = 6


@dataclass(frozen=True)
class SimulationConfig:
    """The forecast errors that are added to observed weather in training."""

    error_offset_days: tuple[int, int] = (14, 29)  # the range of distances to the period that supplies the errors
    max_missing_error_fraction: float = 0.05  # if the earlier period lacks more, the later one is read too
    # Standard deviations of the log of a factor on the correlation, in Fisher's z.
    origin_skill_std: float = 0.15
    field_skill_std: float = 0.1
    bias_std: float = 0.2  # of the usual values, in normalised units


@dataclass(frozen=True)
class AugmentationConfig:
    """Probabilities of hiding data in training. Archives are more complete than live feeds."""

    place_outage_rate: float = 0.02  # by place and day
    feed_outage_rate: float = 0.03  # by day
    place_outage_rate_in_feed_outage: float = 0.9
    max_outage_days: int = 3
    # Places that get daily data only, per day. With few places, a larger fraction is needed to learn that case.
    daily_only_places: float = 0.3
    daily_only_rate_range: tuple[float, float] = (0.02, 0.1)
    missing_value_rate: float = 0.01  # by place and hour
    missing_hour_rate: float = 0.02  # for all places at once
    missing_field_rate: float = 0.02  # of guidance, by origin
    missing_source_rate: float = 0.04  # only if there are several sources
    truncated_source_rate: float = 0.05  # the source's far leads are missing


@dataclass(frozen=True)
class DatasetConfig:
    """The sample of origins and places that training uses."""

    min_days: int = 30
    max_days: int = 3660
    max_sampled_days: int = 1100  # a longer record is sampled in runs of `batch_days`, which bounds the cost
    recent_days: int = 365  # these are always sampled
    # On older days, observed weather replaces stored forecasts, so that retention may prune those.
    preferred_forecast_days: int = 730
    min_rows: int = 20
    # Nearby hours and places are highly correlated, so more rows than these add cost and no skill.
    max_rows: int = 100_000
    max_rows_per_day: int = 320
    max_origins_per_day: int = 12
    min_places_per_origin: int = 40  # a day gets a further origin only if each can have this many places, or all
    # Guidance is read for every place at an origin. This limits places times guided origins.
    max_guidance_reads_per_day: int = 400
    batch_days: int = 12  # sampled together; this affects the order of random draws
    # An input that hardly varied in training misleads once it leaves that range, so smaller datasets ignore it.
    min_days_for_season: int = 200
    min_places_for_position: int = 10


@dataclass(frozen=True)
class NetworkConfig:
    """The architecture of the two networks."""

    tracer_count: int = 12  # learned projections of each sector's means
    sector_dropout: float = 0.15
    unguided_hidden_size: int = 128
    unguided_dropout: float = 0.1
    guided_hidden_size: int = 64
    guided_dropout: float = 0.15
    state_size: int = 32
    summary_size: int = 32
    adjacent_step_size: int = 16  # the projection of the previous and the next step's guidance
    output_scale: float = 0.3  # of the output layers, which slows their learning
    long_range_spread: tuple[float, ...] = (0.55, 0.5, 0.3, 0.4, 0.3, 0.33)  # before training, in logs
    max_unguided_spread: float = 0.5
    spread_row_divisor: int = 4  # in training, one row in this many gets an unguided spread
    # The guided network adds min(scale * output + bias, max) to the unguided spread.
    spread_change_scale: float = 0.5
    spread_change_bias: float = -0.1
    max_spread_change: int = 1


@dataclass(frozen=True)
class TrainingConfig:
    """The cross-validation folds, loss and optimizer that both stages share."""

    fold_count: int = 6
    fold_days: int = 8
    fold_margin_days: int = 2  # also excluded from training, because they share the fold's weather
    warm_fits_per_renewal: int = 3  # every member is replaced within this many warm fits
    pollutant_weights: tuple[float, ...] = (3, 1, 0.5, 1, 0.5, 1.5)  # highest for those that decide the AQI
    # The learning rate is multiplied by min(warmup_slope * progress, decay_intercept - progress).
    warmup_slope: int = 20
    decay_intercept: float = 1.05
    averaging_divisor: int = 10  # weights are averaged over about the step count divided by this
    adam_beta_2: float = 0.99
    muon_momentum: float = 0.9
    newton_schulz_steps: int = 4
    # Standard deviations of the initial kernels, before division by the square root of the input size.
    hidden_kernel_scale: float = 0.7
    output_kernel_scale: float = 0.1
    tracer_kernel_scale: float = 1


@dataclass(frozen=True)
class UnguidedConfig:
    """The training of stage one, which forecasts from observations."""

    # Steps per square root of the effective row count, by the finest resolution observed. More would overfit.
    step_factor: Mapping[Resolution, float] = field(default_factory=lambda: {"hourly": 2.6, "daily": 1.4})
    max_steps: int = 620
    # Steps are also limited to rows² / this, so that a fit on a month or two of one place stays near its start.
    small_dataset_divisor: int = 4000
    max_effective_rows_per_place_day: int = 4  # the origins of one day are highly correlated
    batch_size: int = 256
    learning_rate: float = 6e-3
    weight_decay: float = 0.25
    # Daily steps weigh most, because they are few, and so do the first hours, whose errors are small.
    daily_step_weights: tuple[float, ...] = (2, 2, 2, 2, 2, 2, 1, 1, 1, 1)
    hourly_weight_exponent: float = -0.5
    level_weight_exponent: float = 0.8  # as in `GuidedConfig`
    # Without guidance the newest days are the most informative, so networks that lack this many are fine-tuned.
    stale_after_days: int = 6
    fine_tuning_step_ratio: float = 0.2
    fine_tuning_rate_ratio: float = 0.4


@dataclass(frozen=True)
class SeasonConfig:
    """The seasonal norms that far leads are shrunk towards."""

    min_days: int = 120
    initial_prior_days: int = 2  # the prior's weight in the first pass, which estimates the mean annual cycle
    prior_days: int = 30  # the weight of that mean cycle in each place's fit
    shrinkage_start_hours: int = 28
    shrinkage_per_hour: float = 0.005
    max_shrinkage: float = 0.45
    ozone_shrinkage_ratio: float = 0.4  # ozone's annual cycle is far from sinusoidal


@dataclass(frozen=True)
class GuidedConfig:
    """The training of stage two, which corrects stage one from guidance."""

    # With fewer place-days of guidance, the network would memorise the observations, so it is not given them.
    min_place_days_for_context: int = 5000
    min_days_per_step: int = 20  # a step is corrected only if guidance reached it on this many days
    # Steps per square root of the place-days.
    step_factor: Mapping[Resolution, float] = field(default_factory=lambda: {"hourly": 8, "daily": 4})
    max_steps: Mapping[Resolution, int] = field(default_factory=lambda: {"hourly": 900, "daily": 1400})
    total_step_budget: int = 1200  # of all members, which sets their number
    min_members: int = 3
    batch_size: Mapping[Resolution, int] = field(default_factory=lambda: {"hourly": 48, "daily": 128})
    small_batch_size: int = 32  # under `min_place_days_for_context`
    learning_rate: float = 6e-3
    weight_decay: float = 0.5
    small_weight_decay: float = 1.5  # under `min_place_days_for_context`
    # Errors are weighted by the expected level to this power.
    level_weight_exponent: float = 1
    validation_rows: int = 3000  # for each member
    # One member is noisier than the ensemble mean, which therefore gets a larger share and a narrower spread.
    ensemble_share_bonus: float = 0.25
    ensemble_spread_reduction: float = 0.05
    # Beyond `fold_margin_days`, a held-out target can also be a training target, and the weather's estimated skill is
    # least certain. So held-out errors understate those of far leads, whose spread grows by this much a day.
    far_spread_per_day: float = 0.035
    max_far_spread: float = 0.15


@dataclass(frozen=True)
class LinearConfig:
    """The ridge regression that is averaged with the guided network."""

    max_rows: int = 3000
    penalty_factor: int = 6  # divided by the square root of the place-days
    min_penalty: float = 0.03
    smoothing_hours: tuple[int, ...] = (6, 20)  # time constants of the moving averages of earlier steps' guidance
    current_decay_hours: int = 16  # time constant of the guidance at the origin
    # For those averages a daily step counts as this many hours: consecutive days are more alike than 24 would imply.
    daily_step_hours: int = 8
    trend_days: int = 7  # the standard deviation of the kernel that detrends the residuals
    max_residual: int = 2  # residuals are clipped, so that outliers do not dominate the squared error
    min_observed_fraction: float = 0.1  # a pollutant that is observed less often gets no correction


@dataclass(frozen=True)
class CalibrationConfig:
    """The corrections to the interval widths."""

    max_rows: int = 20_000
    min_factor: float = 0.5
    max_factor: float = 3
    seasonal_penalty: float = 0.05  # keeps the annual cycle small when the rows cover only part of a year
    # Held-out days lie between training days, but future days may be in a new season. Far leads are widened for that.
    drift_spread: float = 0.13
    drift_hours: int = 48
    drift_days: int = 365  # with more days than this, that widening falls in inverse proportion to them


@dataclass(frozen=True)
class AqiConfig:
    """The joint samples from which the AQI is derived."""

    # At most 255, because samples are counted in one byte.
    sample_count: Mapping[Resolution, int] = field(default_factory=lambda: {"hourly": 45, "daily": 255})
    # One correlation matrix serves all seasons and places, and overstates how far the quantiles of the maximum lie
    # above the maximum of the quantiles. This fraction of that distance was best on days before the scored periods.
    lift: float = 0.5
    correlation_rows: int = 5000
    max_residual: int = 2  # residuals are clipped to this for the correlation


@dataclass(frozen=True)
class RegionalConfig:
    """All hyperparameters, grouped by the part of the model that reads them."""

    axes: AxesConfig = field(default_factory=AxesConfig)
    observed: ObservedConfig = field(default_factory=ObservedConfig)
    spatial: SpatialConfig = field(default_factory=SpatialConfig)
    guidance: GuidanceConfig = field(default_factory=GuidanceConfig)
    skill: SkillConfig = field(default_factory=SkillConfig)
    simulation: SimulationConfig = field(default_factory=SimulationConfig)
    augmentation: AugmentationConfig = field(default_factory=AugmentationConfig)
    dataset: DatasetConfig = field(default_factory=DatasetConfig)
    network: NetworkConfig = field(default_factory=NetworkConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    unguided: UnguidedConfig = field(default_factory=UnguidedConfig)
    seasons: SeasonConfig = field(default_factory=SeasonConfig)
    guided: GuidedConfig = field(default_factory=GuidedConfig)
    linear: LinearConfig = field(default_factory=LinearConfig)
    calibration: CalibrationConfig = field(default_factory=CalibrationConfig)
    aqi: AqiConfig = field(default_factory=AqiConfig)


CONFIG = RegionalConfig()
