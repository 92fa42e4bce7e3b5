"""Saliency metrics, object metrics and reports."""
