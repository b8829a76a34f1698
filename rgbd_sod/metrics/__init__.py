"""The field's metrics, as array maths that matches its MATLAB toolbox and PySODMetrics."""

from .accumulator import METRICS, ImageScores, SaliencyMetrics, Scores, score_image

__all__ = ["METRICS", "ImageScores", "SaliencyMetrics", "Scores", "score_image"]
