from mien.metrics.totals import defined_mean, score_totals
from mien.metrics.totals import group_totals as speaker_totals

__all__ = ["defined_mean", "score_totals", "speaker_totals"]
