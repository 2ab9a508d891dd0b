"""Image, DICOM and mask files."""
