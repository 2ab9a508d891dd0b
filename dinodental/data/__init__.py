"""From a folder of labelled images to typed records, and from records to training batches."""
