"""Results as DICOM objects in the study of their image. They are the only outputs that name the patient."""
