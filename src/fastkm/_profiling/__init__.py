"""The computations behind `profile`: statistics by cluster, descriptions and rules."""
