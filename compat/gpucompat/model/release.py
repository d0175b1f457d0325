"""This release, and the versions of the formats that it writes."""

VERSION = "0.1.0"
SNAPSHOT_FORMAT = 1
RESULT_FORMAT = 1
MATRIX_FORMAT = 2
