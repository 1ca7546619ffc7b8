"""`regional`: one forecaster for all places, which reads each place's surroundings. See docs/models/regional.md.

| Module | Job |
|---|---|
| `model` | The `Regional` class, which is the entry point |
| `config` | Every hyperparameter |
| `axes`, `row_arrays` | The step axis, the log scale, and the base class of the typed arrays |
| `features/` | Network inputs, from observations (`observed`) and from guidance (`guidance*`) |
| `features/weather/` | Each weather source's skill, their fusion, and forecasts simulated from observed weather |
| `dataset` | The random sample of past origins and places that training uses |
| `networks`, `training`, `members` | The two networks, their Keras training, and their cross-validated ensembles |
| `unguided`, `seasons` | Stage one: the forecast from observations |
| `guided`, `linear` | Stage two: the correction from guidance |
| `calibration` | Corrections to the interval widths |
| `prediction`, `aqi` | Combining the stages, and deriving the AQI |
| `serialization`, `fit_inputs` | The stored format of a fit, and the summary of what it learned from |

To add a network input:

- From observations: add a field to `PlaceFeatures` in `features/observed.py` and compute it in `_build_place_features`.
  Both networks read every field of that class.
- From a weather field: add an entry to `WEATHER_FIELDS` in `features/guidance_fields.py`.
- Any other input that varies with the lead: append it in `_build_outlook` in `guided.py`.

The networks take their sizes from the inputs. Then increase `LAYOUT` in `serialization.py`, so that stored fits are
refitted.
"""
