"""The few-shot extractor (FTL)."""
