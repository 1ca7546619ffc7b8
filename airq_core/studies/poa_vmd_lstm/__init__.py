"""The POA–VMD–LSTM paper's comparisons, under its leaking protocol and under a causal one.

The study keeps the paper's LSTM for each mode. Where the paper is silent, it uses six hours of standardised input,
batches of 128, Adam with a cosine decay, and 5 modes with penalty 2000 for VMD–LSTM. BP is fitted by L-BFGS, which
leaves the paper's learning rate and error goal unused.
"""
