"""The daily forecast as it is filed: the model's days, forecasters' amendments, a summary and a region's advice."""
