"""The accepted spellings of column headings. To accept another one, add it to `SPELLINGS`.

Each key of `SPELLINGS` is a *meaning*: what a column holds. Its value is a space-separated list of regular expressions.
They must match the whole heading after `headings.normalize_heading`, which leaves only lower-case letters and digits.
The key itself, without underscores, is always accepted.

The names that numerical models give their variables are in `model_variables`, which grids share.

A new weather field needs an entry here, its units in `units.UNITS`, and its limits in `validation.ranges.RANGES`.
"""

from airq_core.domain.variables import EMISSION_VARIABLES, POLLUTANTS, WEATHER_VARIABLES

_STATION = "(监测|观测|国控|省控|所属)?(子?站点?|点位?|台站|测[站点])|(monitor(ing)?)?(station|site)"

SPELLINGS = {
    # Valid time
    "date": "(监测|观测|数据)?日期 年月日 riqi rq validdate",
    "time": "(监测|观测|数据|日期)?时间 时刻 时间点 datetime timepoint timestamp observedat valid(at|time)",
    "published": "pubtime 发布(时间|日期) 更新时间",
    "year": "年份? yr",
    "month": "月份? 年月 mon",
    "day": "日",
    "hour": "小?时 时次 时段 hr",
    "minute": "分钟?",
    "zone": "时区 timezone tz",
    # Forecasts
    "issue_hour": "起报(时次|小时) (init|issue|run)hour cycle",
    "issued_at": "origin init (forecast|model)?(issued?|init(ial|iali[sz]ation)?|run|base|reference)(at|time|date) "
    "issued .*起报.* (模[型式]运行|制作|预报发布|预报制作|初始场?)(时间|日期)",
    "lead": "(forecast|fcst)?(lead|horizon)(time)?(h|hours?|days?)? f(orecast|cst)?(hour|hr|step|period) fh "
    "(day|hour)s?ahead (预报|预测)?(时效|预见期|提前.*) 预[报测](时长|天数|小时数)",
    "model": "(forecast)?model(name|id)? (预报|预测|数值)?模[式型](名称?)? 预报(来源|源|方法|员)",
    # Places
    "city": "城市(名称?)? 地?市 cityname",
    "area": "地区",
    "city_code": "城市[代编]码 adcode",
    "station": f"({_STATION})(名称?|name)? positionname watchpoint",
    "station_code": f"({_STATION})([编代]码|编?号|id|code|no)",
    "county": "(所属|所在)?(区县|县区?|县市区|区市县|行政区|county|district)(名称?|name)?",
    "location": "(监测)?地点 place locationname",
    # Long format, with a row for each measurement
    "type": "类型 指标 污染物(名称)? (污染|监测)因子 (监测)?项目 pollutant parameter variable",
    "value": "(数|浓度|监测)?值 浓度 concentration",
    "unit": "单位 units",
    # Metadata
    "resolution": "",
    "source": "",
    "ignore": "序号 no index id unnamed0",
    # Air quality
    "aqi": "aqi指数 空气质量指数(aqi)? airqualityindex",
    "level": "(空气)?质量等级 quality",
    "rank_of_day": "当天aqi排名",
    "pm25": "pm2p5 细颗粒物 粒径小于等于25um",
    "pm10": "可吸入颗粒物 粒径小于等于10um",
    "so2": "二氧化硫 s02 sulphurdioxide sulfurdioxide",
    "no2": "二氧化氮 n02 nitrogendioxide",
    "co": "一氧化碳 c0 carbonmonoxide",
    "o3": "臭氧 03 ozone",
    # Weather
    "temperature": "(平均|(近地)?2[米m])?(气温|温度) temp temperature2m(mean)? tavg t2m",
    "temperature_max": "最高(气温|温度?) tmax tempmax maxtemp(erature)? temperature2mmax",
    "dew_point": "露点(温度)? dewp dewpoint2m(mean)?",
    "humidity": "(平均)?(相对)?湿度 rh humi relativehumidity(2m)?(mean)? rhu",
    "pressure": "(平均)?(本站|大|地面)?气压 pres surfacepressure(mean)?",
    "wind_speed": "(瞬时|(近地)?10[米m]|(2|10)分钟)?(平均)?风速 wspm ws windspeed10m(mean)?",
    "wind_direction": "(瞬时|主导|(近地)?10[米m]|(2|10)分钟)?(平均)?风向 wd winddirection10m(dominant)?",
    "precipitation": "((过去)?1?小时|日)?(降水量?|降?雨量) rain(fall|sum)? precip precipitationsum pre1h",
    "sunshine": "日照(时数)? sunshine(hours|duration)",
    "boundary_layer_height": "边界层高度 p?blh",
    "radiation": "(短波|太阳)辐射 shortwaveradiation(sum)?",
    "cloud_cover": "总?云量 cloudcovermean",
    "wind_speed_100m": "windspeed100mmean",
    "wind_direction_100m": "winddirection100mdominant",
    "temperature_925": "temperature925hpa",
    "temperature_850": "temperature850hpa",
    # Inputs from which weather is derived
    "eastward_wind": "(10[米m])?u(风速?|分量|wi?nd|grd|component(ofwind)?)?(10m)? windu(10m)?(component(10m)?)? "
    "纬向风速? zonalwind",
    "northward_wind": "(10[米m])?v(风速?|分量|wi?nd|grd|component(ofwind)?)?(10m)? windv(10m)?(component(10m)?)? "
    "经向风速? meridionalwind",
    "eastward_wind_100m": "",
    "northward_wind_100m": "",
    "specific_humidity": "比湿",
    "water_vapor_mixing_ratio": "(水汽)?混合比",
    "accumulated_precipitation": "",
    "accumulated_radiation": "",
    # Emissions
    "nox": "氮氧化物",
    "tsp": "烟尘 烟粉尘 总悬浮颗粒物",
    "waste_gas": "废气量 废气 工业废气",
}

# Groups of meanings.
TIME_PARTS = ("date", "time", "published", "year", "month", "day", "hour", "minute")
ISSUE_TIME_PARTS = ("issued_at", "issue_hour")
FORECAST_PARTS = (*ISSUE_TIME_PARTS, "lead", "model")
PLACE_PARTS = ("city", "area", "city_code", "station", "station_code")
# The field that each running total gives, by the total's meaning.
RUNNING_TOTALS = {"accumulated_precipitation": "precipitation", "accumulated_radiation": "radiation"}
MOISTURE_INPUTS = ("specific_humidity", "water_vapor_mixing_ratio")
WIND_INPUTS = ("eastward_wind", "northward_wind", "eastward_wind_100m", "northward_wind_100m")
WEATHER_INPUTS = (*WIND_INPUTS, *MOISTURE_INPUTS, *RUNNING_TOTALS)
MEASURES = (*POLLUTANTS, *WEATHER_VARIABLES, *WEATHER_INPUTS, *EMISSION_VARIABLES)
