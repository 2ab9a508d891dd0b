"""The app's links to a clinic: a watched folder, a DICOM receiver, and an outbox for the archive."""
