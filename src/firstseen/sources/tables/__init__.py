"""Labelled and unlabelled tables: NSL-KDD, CICFlowMeter, UNSW-NB15, and any CSV, ARFF or Parquet file."""
