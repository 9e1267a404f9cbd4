"""The receipt: a pure fold over an effect log, and its text. Internal."""
