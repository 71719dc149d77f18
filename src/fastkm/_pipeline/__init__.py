"""The steps from a table to its clusters: preprocess, fit, label and measure."""
