"""The wording, workbook and charts of the monthly report, the annual targets and the weather normalization."""
