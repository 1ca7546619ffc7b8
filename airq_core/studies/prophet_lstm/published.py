"""The models' labels, and the results published in "Time Series Prediction of the AQI in Wuhan City via a Hybrid
Prophet–LSTM Model with an Improved PSO Algorithm"."""

from datetime import datetime

from airq_core.studies.study import StudyRequest

PAPER_REQUEST = StudyRequest(
    ("武汉",), start=datetime(2014, 1, 1), test_start=datetime(2021, 1, 1), end=datetime(2021, 5, 3)
)

LSTM = "LSTM"
PROPHET = "Prophet"
GRID = "Weighted, by grid"
PSO = "Weighted, by PSO"
RESIDUAL = "Residual form"
MODELS = (LSTM, PROPHET, GRID, PSO)  # the models that have published scores

CHANGEPOINT_RANGE = 0.9

# Table 1b: (time step, batch size) to validation MAE and RMSE.
SENSITIVITY = {
    (14, 3): (9.217, 13.538),
    (14, 7): (9.223, 13.398),
    (14, 14): (9.465, 13.771),
    (7, 3): (9.957, 13.820),
    (7, 7): (10.924, 14.931),
    (7, 14): (10.775, 15.365),
    (5, 3): (9.644, 13.685),
    (5, 7): (10.272, 14.257),
    (5, 14): (11.555, 15.605),
    (3, 3): (9.661, 13.609),
    (3, 7): (11.438, 15.153),
    (3, 14): (11.236, 15.404),
}

# Table 2: PM2.5, in the order of MODELS.
PM25_SCORES = {
    "Training": {
        "MAE": (22.530, 18.870, 15.078, 14.889),
        "MSE": (1076.501, 744.138, 510.920, 506.471),
        "RMSE": (32.810, 27.278, 22.603, 22.504),
    },
    "Test": {
        "MAE": (18.027, 17.504, 12.040, 11.233),
        "MSE": (637.286, 534.825, 246.880, 225.258),
        "RMSE": (25.244, 23.126, 15.712, 15.008),
    },
}

# Table 3: the statistic and the p-value, by (model, baseline).
DIEBOLD_MARIANO = {(PSO, PROPHET): (-3.223, 0.001268), (PSO, LSTM): (-1.154, 0.248)}

# Tables 4 and 5: the test period, in the order of MODELS.
TEST_SCORES = {
    "pm25": {"MAE": (18.0275, 17.5042, 12.0409, 11.2338), "RMSE": (25.2445, 23.1263, 15.7124, 15.0086)},
    "pm10": {"MAE": (32.5500, 27.1741, 26.3076, 26.0576), "RMSE": (42.1750, 36.0481, 35.5689, 34.6279)},
    "so2": {"MAE": (2.5735, 3.0088, 2.4247, 2.3076), "RMSE": (3.4050, 3.6736, 3.1421, 3.1346)},
    "no2": {"MAE": (14.9144, 12.1231, 12.2905, 12.0758), "RMSE": (18.0875, 14.8783, 14.8832, 14.6824)},
    "co": {"MAE": (0.1963, 0.1928, 0.1866, 0.1809), "RMSE": (0.2407, 0.2506, 0.2329, 0.2249)},
    "o3": {"MAE": (25.8970, 22.9098, 22.1432, 21.7179), "RMSE": (32.4554, 28.4266, 28.2440, 27.5377)},
}

# Table 6: each pollutant's statistics over the training period.
STATISTIC_NAMES = ("Mean", "Std", "CV", "Outlier rate", "Weekly strength", "ADF p", "N")
STATISTICS = {
    "pm25": (54.998, 38.587, 0.7016, 0.0446, 0.0785, 5.42e-7, 2555),
    "pm10": (85.060, 48.973, 0.5757, 0.0211, 0.0721, 1.39e-8, 2555),
    "so2": (14.114, 11.832, 0.8384, 0.0661, 0.0, 4.71e-10, 2555),
    "no2": (45.986, 20.314, 0.4417, 0.0133, 0.1242, 9.58e-8, 2555),
    "co": (1.029, 0.333, 0.3235, 0.0356, 0.1275, 3.26e-6, 2555),
    "o3": (92.625, 48.733, 0.5261, 0.0008, 0.1508, 3.29e-4, 2555),
}
